package containerd

import (
	"bytes"
	"cmp"
	_ "embed"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/nodeboot/nodeboot/internal/spec/yamldoc"
)

//go:embed keys.yaml
var keysFile []byte

// known holds the two documents of keys.yaml. The types that define these keys are internal to
// containerd, so they can't be imported.
var known = sync.OnceValues(func() (config, runcOptions table) {
	decoder := yaml.NewDecoder(bytes.NewReader(keysFile))
	if err := errors.Join(decoder.Decode(&config), decoder.Decode(&runcOptions)); err != nil {
		panic(err) // the file is part of the program
	}
	return config, runcOptions
})

// checkKeys lists what containerd would ignore or refuse in value, which is found at keys and
// described by want.
func checkKeys(keys []string, value, want any) []Problem {
	fields, wantTable := want.(table)
	if !wantTable {
		kind, _ := want.(string)
		if reason, remedy := checkValue(keys[len(keys)-1], value, kind); reason != "" {
			return []Problem{{Keys: keys, Reason: reason, Remedy: remedy}}
		}
		return nil
	}
	settings, isTable := value.(table)
	if !isTable {
		return []Problem{{Keys: keys, Reason: keys[len(keys)-1] + " is a table", Remedy: "write its settings as a map below it"}}
	}
	var problems []Problem
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		inner := append(slices.Clone(keys), key)
		switch {
		case fields[key] != nil:
			problems = append(problems, checkKeys(inner, settings[key], fields[key])...)
		case fields["*"] != nil:
			problems = append(problems, checkKeys(inner, settings[key], fields["*"])...)
		default:
			problems = append(problems, unknownKey(inner, slices.Sorted(maps.Keys(fields))))
		}
	}
	return problems
}

func unknownKey(keys, choices []string) Problem {
	key := keys[len(keys)-1]
	p := Problem{Keys: keys, Reason: "containerd has no setting " + yamldoc.Quote(key) + " here, and would ignore it"}
	unquoted := strings.NewReplacer(`"`, "", "'", "", "[", "", "]", "").Replace(key)
	if i := slices.IndexFunc(choices, func(choice string) bool { return strings.HasPrefix(unquoted, choice+".") }); i >= 0 {
		p.Remedy = "write a TOML header as nested maps, starting with " + choices[i] + ":"
	} else if near := yamldoc.Nearest(key, choices); near != "" {
		p.Remedy = "did you mean " + near + "?"
	} else {
		p.Remedy = "see where it belongs with: containerd config default"
	}
	return p
}

// checkValue returns why value is not of a kind that keys.yaml names, or "".
func checkValue(key string, value any, kind string) (reason, remedy string) {
	text, isText := value.(string)
	var ok bool
	switch kind, standard, _ := strings.Cut(kind, " "); kind {
	case "free":
		ok = true
	case "gone":
		if isZero(value) || text == standard && isText {
			return "", ""
		}
		return "containerd 2 dropped " + key + ", and would ignore it", replacement(key)
	case "text":
		ok, remedy = isText, "write text, in quotes if it looks like a number or a boolean"
	case "bool":
		_, ok = value.(bool)
		remedy = "write true or false, without quotes"
	case "int", "float":
		_, whole := value.(int64)
		_, fraction := value.(float64)
		ok, remedy = whole || fraction && kind == "float", "write a number, without quotes"
	case "duration":
		_, err := time.ParseDuration(cmp.Or(text, "0s"))
		ok, remedy = isText && err == nil, "write a duration with its unit, such as 90s or 5m"
	case "texts":
		list, isList := value.([]any)
		ok = isList && !slices.ContainsFunc(list, func(item any) bool { _, isText := item.(string); return !isText })
		remedy = "write a list of text, such as [a, b]"
	default:
		ok = isText && slices.Contains(strings.Split(kind, "|"), text)
		remedy = "write " + yamldoc.OneOf(strings.Split(strings.TrimPrefix(kind, "|"), "|"))
	}
	if ok {
		return "", ""
	}
	return "containerd can't read this value of " + key, remedy
}

// replacement says what to use in place of a key that containerd 2 dropped.
func replacement(key string) string {
	switch key {
	case "tls":
		return "give the registry's URL and its ca in containerd.mirrors"
	case "systemd_cgroup":
		return "leave it out: the agent sets SystemdCgroup for runc"
	case "default_runtime", "untrusted_workload_runtime":
		return "use runtimes and default_runtime_name"
	}
	return "leave it out"
}

func isZero(value any) bool {
	switch value := value.(type) {
	case table:
		return !slices.ContainsFunc(slices.Collect(maps.Values(value)), func(inner any) bool { return !isZero(inner) })
	case []any:
		return len(value) == 0
	}
	return value == "" || value == false || value == int64(0)
}
