package host

import "k8s.io/utils/lru"

// Remembering returns parse with a memory of the last few contents that it has accepted. It is for files
// that are read at each check or request, and seldom change. Callers share the results, and must not change them.
func Remembering[T any](parse func([]byte) (T, error)) func([]byte) (T, error) {
	known := lru.New(8)
	return func(data []byte) (T, error) {
		if result, ok := known.Get(string(data)); ok {
			return result.(T), nil
		}
		result, err := parse(data)
		if err == nil {
			known.Add(string(data), result)
		}
		return result, err
	}
}
