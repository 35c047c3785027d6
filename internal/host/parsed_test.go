package host_test

import (
	"strconv"
	"testing"

	"github.com/nodeboot/nodeboot/internal/host"
)

func TestRememberingParsesEachContentOnce(t *testing.T) {
	calls := 0
	parse := host.Remembering(func(data []byte) (int, error) { calls++; return strconv.Atoi(string(data)) })
	for _, want := range []int{1, 2, 1, 2} {
		if got, err := parse([]byte(strconv.Itoa(want))); got != want || err != nil {
			t.Errorf("got %d, %v; want %d", got, err, want)
		}
	}
	if calls != 2 {
		t.Errorf("two contents took %d calls", calls)
	}
	for range 2 {
		if _, err := parse([]byte("torn")); err == nil {
			t.Error("an error was forgotten")
		}
	}
}
