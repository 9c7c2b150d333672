package rulesfile_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/headgate/headgate/rulesfile"
)

func TestFilesFromTools(t *testing.T) {
	for name, want := range map[string]string{
		"anchor-alias":     "rules: {a: {limit: 10/m, allow: {ips: 10.0.0.0/8}}, b: {limit: 5/m, allow: {ips: 10.0.0.0/8}}}",
		"helm-million":     "rules: {api: {limit: 1000000/month}}",
		"helm-toyaml-long": "rules: {api: {limit: 10/m, plans: {enterprise: 50k/month in America/Los_Angeles from 2027-01-31T09:00 shadow}}}",
		"merge-key":        "rules: {a: {limit: 10/m}, b: {limit: 10/m}}",
		"null-allow-keys":  "rules: {a: {limit: 10/m, key: apikey Authorization}}",
		"null-sections":    "rules: {a: {limit: 10/m, key: user id}}",
		"trailing-marker":  "rules: {a: {limit: 5/s}}",
	} {
		assert.Equal(t, describe(t, want), describeFile(t, filepath.Join("testdata", "read", name+".yaml")), name)
	}
	assert.Contains(t, describeFile(t, "testdata/read/json-tabs.yaml"), "Denies requests from 192.0.2.0/24, 2001:db8:bad::/48.")

	for name, want := range map[string]string{
		"configmap-manifest":  ":1: this is a Kubernetes manifest, such as a ConfigMap",
		"env-not-substituted": ":6: an entry of keys looks like a template",
		"helm-bare-list":      ":6: an entry of keys looks like a list without commas",
	} {
		_, err := rulesfile.Read(filepath.Join("testdata", "refused", name+".yaml"))
		assert.ErrorContains(t, err, want)
	}
}

func TestWaysOfWritingYAMLReadTheSame(t *testing.T) {
	want := describe(t, oneRule(limit, "shadow: true"))
	for _, text := range []string{
		oneRule("limit: !!str 1/hour", `shadow: !!bool "true"`, `plans: !!null ""`),
		oneRule("limit: >", "  1 per", "  hour", "shadow: |", "  true"),
		oneRule(`limit: "1 per`, `  hour"`, "? shadow", ": true"),
		oneRule("<<: [{limit: 1/hour, shadow: false}, {limit: 2/hour}]", "shadow: true"),
		oneRule("shadow: true", "<<: {<<: {limit: 1/hour}, shadow: false}"),
		"---\n# Source: chart\n---\n" + oneRule(limit, "shadow: true") + "---\n---\n",
		"%YAML 1.1\n---\n" + oneRule(limit, "shadow: true"),
		"%YAML 1.2\n---\n" + oneRule(limit, "shadow: true"),
		"\t# caf\xe9\n{\n\t\"rules\": {\"r\": {\n\t\t\"limit\": \"1\\/hour\",\n\t\t\"shadow\": true\n\t}}\n}\n---",
	} {
		assert.Equal(t, want, describe(t, text), text)
	}
}

func TestSlipsUnderKeysAreErrors(t *testing.T) {
	for _, keys := range []string{
		"${NAME}", "$NAME", "$(NAME)", "cus_${ID}", "[${NAME}]", "{{ .Values.keys }}", "<no value>", "[<nil>]", "map[a:b]",
		"[alice bob]", "1e+06", "[a, 1.234567e+06]", "[null]", "[a, ~]",
		"\n        alice\n        bob", "\n      - alice\n        bob", "[alice\n        bob, carol]", "|\n        alice\n        bob", ">\n        alice\n        bob",
	} {
		_, err := rulesfile.Read(save(t, oneRule("key: user id", limit, "deny:", "  keys: "+keys)))
		if assert.Error(t, err, keys) {
			assert.Regexp(t, `:[67]: .*quote`, err.Error(), keys)
		}
	}
}

func TestKeysThatAreMeantAreKept(t *testing.T) {
	for keys, want := range map[string]string{
		`"${NAME}"`: "${NAME}", `['alice bob']`: "alice bob", `["1e+06"]`: "1e+06", `['null']`: "null", "!!str null": "null",
		"[Ann Lee, Bo]": "Ann Lee, Bo", "\n      - Ann Lee": "Ann Lee", "Ann Lee": "Ann Lee", "a$BC": "a$BC", ">\n        alice": "alice",
		`["\ud83d\ude00"]`: "😀", `'\ud83d\ude00'`: `\ud83d\ude00`, "[a?b, c:d]": "a?b, c:d", "[\n        a,\n      ]": "a", "[\n  a\n]": "a",
	} {
		t.Run(keys, func(t *testing.T) {
			assert.Contains(t, readRule(t, "key: user id", limit, "deny:", "  keys: "+keys).Describe(), "Denies "+want+".")
		})
	}
}

func TestCostlyFilesAreRefused(t *testing.T) {
	bomb := "a0: &a0 [x, x]\n"
	for i := range 25 {
		bomb += fmt.Sprintf("a%d: &a%d [*a%d, *a%d]\n", i+1, i+1, i, i)
	}
	longText := "a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a, ", 8) + "]"
	for text, want := range map[string]string{
		bomb:     ": with its aliases written out",
		longText: ":2: with its aliases written out",
		"rules: [" + strings.Repeat("a,", 250_000): "over 500,000 names and values",
	} {
		_, err := rulesfile.Read(save(t, text))
		assert.ErrorContains(t, err, want)
	}
}

func TestAnAliasOfAListHasAllItsEntries(t *testing.T) {
	const rule = "{limit: 1/hour, plans: {pro: 2/hour}, overrides: {192.0.2.9: 3/hour}, deny: {ips: [192.0.2.1], keys: [192.0.2.2]}}"
	assert.Equal(t, describe(t, "rules: {a: "+rule+", b: "+rule+", c: "+rule+"}"), describe(t, "rules: {a: &a "+rule+", b: *a, c: {<<: *a}}"))
}
