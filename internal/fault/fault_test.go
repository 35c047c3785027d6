package fault

import (
	"errors"
	"fmt"
	"testing"
)

func TestWrappingKeepsKindAndRemedy(t *testing.T) {
	denied := Fail("denied").Hint("allow it")
	for _, c := range []struct {
		err    error
		failed bool
		remedy string
	}{
		{errors.New("plain"), false, ""},
		{fmt.Errorf("join: %w", denied), true, "allow it"},
		{Wait("for now: %w", denied), false, "allow it"},
		{Fail("outer: %w", denied).Hint("do this"), true, "do this"},
	} {
		if Failed(c.err) != c.failed || Remedy(c.err) != c.remedy {
			t.Errorf("%v: failed %v, remedy %q", c.err, Failed(c.err), Remedy(c.err))
		}
	}
}
