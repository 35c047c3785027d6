package checkout

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// twoCheckouts returns registered checkouts whose directories have the same base name.
func twoCheckouts(t *testing.T) (a, b Checkout) {
	t.Helper()
	cache := t.TempDir()
	a, b = Checkout{filepath.Join(t.TempDir(), "main"), cache}, Checkout{filepath.Join(t.TempDir(), "main"), cache}
	for _, c := range []Checkout{a, b} {
		check(t, os.Mkdir(c.Root, 0o755))
		check(t, c.Register())
	}
	return a, b
}

func bake(t *testing.T, c Checkout, name, content string) {
	t.Helper()
	dir, err := os.MkdirTemp(c.Cache, "captured")
	check(t, err)
	check(t, os.WriteFile(filepath.Join(dir, "file"), []byte(content), 0o644))
	check(t, c.KeepImage(name, dir))
}

// expectImage takes an empty content to mean that the image is not baked.
func expectImage(t *testing.T, c Checkout, name, want string) {
	t.Helper()
	if got, err := os.ReadFile(filepath.Join(c.Image(name), "file")); string(got) != want {
		t.Errorf("the image %s holds %q (%v), want %q", name, got, err, want)
	}
}

func TestEachCheckoutHasItsOwnLab(t *testing.T) {
	a, b := twoCheckouts(t)
	if a.ID() == b.ID() || a.LabDir() == b.LabDir() {
		t.Errorf("both have the ID %s or the directory %s", a.ID(), a.LabDir())
	}
	check(t, a.Register())
	if got := Registered(a.Cache); len(got) != 2 || !slices.Contains(got, a) || !slices.Contains(got, b) {
		t.Errorf("registered are %v, want %v and %v", got, a, b)
	}
}

func TestSharedImageIsNeverReplaced(t *testing.T) {
	a, b := twoCheckouts(t)
	bake(t, a, "image", "first")
	expectImage(t, b, "image", "first")
	bake(t, b, "image", "second")
	expectImage(t, a, "image", "first")
}

func TestRebakeChangesOnlyItsOwnCheckout(t *testing.T) {
	a, b := twoCheckouts(t)
	for _, content := range []string{"rebaked", "rebaked again"} {
		bake(t, a, "image", "shared")
		bake(t, a, "other version", "shared")
		check(t, b.UseOwnImages())
		bake(t, b, "image", content)

		expectImage(t, a, "image", "shared")
		expectImage(t, b, "image", content)
		expectImage(t, b, "other version", "")
		bake(t, b, "other version", content)
	}
}

func TestDeletedCheckoutIsForgottenAlone(t *testing.T) {
	a, b := twoCheckouts(t)
	bake(t, b, "image", "shared")
	check(t, b.UseOwnImages())
	bake(t, b, "image", "own")
	check(t, os.Remove(b.Root))
	if a.Deleted() || !b.Deleted() {
		t.Fatalf("deleted: a %t, b %t; want only b", a.Deleted(), b.Deleted())
	}
	if got := Registered(a.Cache); !slices.Contains(got, b) {
		t.Fatalf("the deleted checkout is not among %v", got)
	}

	check(t, b.Forget())
	if got := Registered(a.Cache); !slices.Equal(got, []Checkout{a}) {
		t.Errorf("registered are %v, want only %v", got, a)
	}
	if _, err := os.Stat(b.path("")); err == nil {
		t.Errorf("%s is still there", b.path(""))
	}
	expectImage(t, a, "image", "shared")
}
