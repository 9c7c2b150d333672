package rulesfile_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/headgate/headgate/keyfunc"
	"github.com/headgate/headgate/rulesfile"
)

const (
	limit  = "limit: 1/hour"
	secret = "sk_live_4eC39HqLyjWD"
)

func sample(t testing.TB) string {
	data, err := os.ReadFile("../examples/rulesfile/limits.yaml")
	require.NoError(t, err)
	return string(data)
}

func describe(t *testing.T, text string) string { return describeFile(t, save(t, text)) }

func describeFile(t *testing.T, path string) string {
	set, err := rulesfile.Read(path)
	require.NoError(t, err)
	var lines []string
	for _, rule := range set.Rules() {
		lines = append(append(lines, rule.Name()), rule.Describe()...)
	}
	return strings.Join(lines, "\n")
}

func count(t *testing.T, rule *rulesfile.Rule, caller string) int64 {
	check, err := rule.Check(caller, "")
	require.NoError(t, err)
	assert.Equal(t, check.Limit, rule.LimitOf(check.Key, ""))
	n, _ := check.Limit.Rate()
	return n
}

var mistakes = []struct{ text, want string }{
	{"", ": the file is empty"},
	{"# soon\nrules:\n", ":2: the file is empty"},
	{"rule:\n  r:\n", `:1: unknown field "rule": did you mean "rules"?`},
	{oneRule(limit, "overides:"), `:4: unknown field "overides": did you mean "overrides"?`},
	{oneRule(limit, "burst: 5"), `:4: unknown field "burst": use one of key, limit`},
	{oneRule(limit, limit), ":4: duplicate entry in a rule: it is also on line 3"},
	{oneRule(limit) + "  r:\n    " + limit, ":4: duplicate entry in rules"},
	{oneRule(limit) + "---\n" + oneRule(limit), ":4: a second YAML document"},
	{oneRule(limit) + "...\n" + oneRule(limit), ":5: a second YAML document"},
	{"rules:\n\tr:\n", ":2: the line is indented with a tab"},
	{oneRule("key: ip"), `:2: rule "r" has no limit`},
	{oneRule("limit:", "key: ip"), ":3: the limit has no value"},
	{oneRule("limit: null"), ":3: the limit has no value"},
	{oneRule(limit, "plans:", "  pro: ~"), ":5: the limit has no value"},
	{oneRule("limit: 100"), `:3: limit "100": it lacks a period`},
	{oneRule("limit: 5/hour sliding log, overage 2"), `:3: limit "5/hour sliding log, overage 2": only a quota has an overage`},
	{oneRule("limit: 5/month overage 1 overage 2"), `:3: limit "5/month overage 1 overage 2": it gives the overage twice`},
	{oneRule("limit: 5/month overage -2"), `:3: limit "5/month overage -2": the overage is negative`},
	{oneRule(limit, "plans:", "  pro: 5/month overage 20%"), `:5: limit "5/month overage 20%": the overage is a percentage`},
	{oneRule("limit: [1/hour]"), ":3: the limit must be a single value"},
	{oneRule("<<: *a"), ":3: the alias has no anchor"},
	{oneRule(limit, "<<: 5"), ":4: what << merges must hold"},
	{"rules: &a\n  r:\n    <<: *a", ":3: the values are nested too deeply"},
	{oneRule("limit: !Ref 1/hour"), ":3: the YAML tag is not one for plain data"},
	{oneRule("limit: {{ .Values.limit }}"), ":3: the limit must be a single value"},
	{oneRule(limit, "key: null"), ":4: key has no value"},
	{oneRule(limit, "deny:", "  ips:", "    192.0.2.1", "    192.0.2.2"), ":6: an entry of ips runs over several lines"},
	{"apiVersion: v1\nkind: ConfigMap\ndata:\n  limits.yaml: |\n    rules:\n---\nkind: Service", ":1: this is a Kubernetes manifest"},
	{oneRule(`limit: "1/hour`), ":3: invalid YAML"},
	{oneRule(limit, "key: usr id"), `:4: unknown key "usr": did you mean "user"?`},
	{oneRule(limit, "key: user"), `:4: the key "user" needs one name`},
	{oneRule(limit, "key: ip /200"), `:4: "ip" takes only`},
	{oneRule(limit, "key: []"), ":4: key has no value"},
	{oneRule("limit: 5/m sliding log", "prefetch: true"), `:3: invalid limit: a sliding log cannot prefetch`},
	{oneRule(limit, "key: header X-User", "overrides: {1.234567e+06: 5/hour}"), `:5: an override's caller looks like a number`},
	{oneRule(limit, "plans: {null: 5/hour}"), `:4: a plan's name is null`},
	{oneRule(limit, "shadow: maybe"), `:4: unknown shadow value "maybe"`},
	{oneRule(limit, "on_failure: close"), `:4: unknown on_failure value "close": did you mean "closed"?`},
	{oneRule(limit, "deny: [192.0.2.1]"), `:4: deny takes "ips:"`},
	{oneRule(limit, "deny:", "  ips: [192.0.2.300]"), `:5: "192.0.2.300" is not an IP address`},
	{oneRule(limit, "deny:", "  ips: [fe80::1%eth0/64]"), ":5: an IPv6 zone"},
	{oneRule(limit, "allow:", "  keys: [fe80::1%eth0/64]"), ":5: callers are counted by address here, and an IPv6 zone"},
	{oneRule(limit, "overrides:", "  fe80::1%eth0/64: 2/hour"), ":5: callers are counted by address here, and an IPv6 zone"},
	{oneRule(limit, "deny:", "  ips: [192.0.2.1/8]"), ":5: 192.0.2.1/8 has bits set"},
	{oneRule(limit, "deny:", "  ips: [192.0.2.1"), ":5: the bracket is never closed"},
	{oneRule(limit, "key: user id", "deny:", "  keys:", "  - a", "    - b"), ":7: an entry of keys runs over several lines"},
	{oneRule(limit, "overrides:", "  10.0.0.0/8: 2/hour"), ":5: 10.0.0.0/8 is a range"},
	{oneRule(limit, "overrides:", "  2001:db8::1: 2/hour", "  2001:db8::2: 3/hour"), ":6: duplicate override: line 5"},
	{oneRule(limit, "key: global", "overrides:", "  a: 2/hour"), `:6: under "key: global"`},
	{oneRule(limit, "key: apikey K", "overrides:", "  sha256:abc: 2/hour"), ":6: a digest is"},
	{oneRule(limit, "key: [user id, ip]", "overrides:", "  alice: 2/hour"), ":6: the rule's key has 2 parts"},
	{oneRule(limit, "plans:", "  caf\xe9: 2/hour"), ":5: the line is not UTF-8"},
	{oneRule("limit: 1/hour\x1b[2J"), ":3: the line has the invisible character U+001B"},
	{oneRule("limit:\u00a01/hour"), ":3: the line has a no-break space"},
	{"```yaml\n" + oneRule(limit) + "```", ":1: the line is a Markdown code fence"},
	{"Here is the file:\n\n~~~yaml\n" + oneRule(limit) + "~~~\n", ":3: the line is a Markdown code fence"},
	{oneRule(limit + "\u2028"), ":3: the line has the invisible character U+2028"},
	{"rules: " + strings.Repeat("[", 1000), ":1: the values are nested too deeply"},
}

func TestErrorsGiveFileLineAndCause(t *testing.T) {
	for _, m := range mistakes {
		_, err := rulesfile.Read(save(t, m.text))
		assert.ErrorContains(t, err, m.want, m.text)
		assert.ErrorContains(t, err, "limits.yaml:")
	}
}

func TestAllProblemsAreReportedInOrder(t *testing.T) {
	_, err := rulesfile.Read(save(t, oneRule("limit: lots", "# note", "", "key: who", "colour: red")))
	var invalid *rulesfile.Error
	require.ErrorAs(t, err, &invalid)
	var lines []int
	for _, problem := range invalid.Problems {
		lines = append(lines, problem.Line)
	}
	assert.Equal(t, []int{3, 6, 7}, lines)
}

func TestIDsKeepTheirText(t *testing.T) {
	for _, id := range []string{"007", "1e3", "0x10", "0o7", "no", "True", "1.10", "~a", ".inf", "1_000", "-5",
		"12345678901234567890", "2027-01-01", "12:30", "josé", "a@b.example", "auth0|5f7c", "a#b", "o'neil"} {
		rule := readRule(t, "key: user id", limit, "overrides:", "  "+id+": 2/hour", "  '7': 3/hour",
			"deny:", "  keys:", "    - "+id, "allow:", "  keys: ["+id+"]")
		assert.EqualValues(t, 2, count(t, rule, id), id)
		assert.Subset(t, rule.Describe(), []string{"Denies " + id + ".", "Exempts " + id + "."})
	}
}

func TestNullIsAnEmptySection(t *testing.T) {
	want := describe(t, oneRule("key: apikey Authorization", limit))
	for _, null := range []string{"null", "Null", "NULL", "~", ""} {
		for _, section := range []string{"allow:\n      keys: ", "deny:\n      ips: ", "allow: ", "plans: ", "overrides: "} {
			assert.Equal(t, want, describe(t, oneRule("key: apikey Authorization", limit, section+null)), section+null)
		}
	}
	assert.Contains(t, readRule(t, "key: user id", limit, `allow: {keys: "null"}`).Describe(), "Exempts null.")
}

func TestToolsGetTheOverrideThenThePlan(t *testing.T) {
	rule := readRule(t, "key: user id", limit, "plans: {pro: 2/hour}", "overrides: {alice: 3/hour, 192.0.2.1: 4/hour}")
	assert.Equal(t, []string{"pro"}, rule.Plans())
	assert.Equal(t, "3/hour", rule.LimitOf("alice", "pro").String())
	check, err := rule.Check("bob", "pro")
	require.NoError(t, err)
	assert.Equal(t, "2/hour", check.Limit.String())

	check, err = rule.FallbackCheck("192.0.2.1", "")
	require.NoError(t, err)
	assert.Equal(t, "~192.0.2.1", check.Key)
	assert.Equal(t, "1/hour", rule.LimitOf(check.Key, "").String())
}

func TestAddressesMatchHoweverSpelled(t *testing.T) {
	rule := readRule(t, limit, "overrides:", "  2001:DB8:0:1::5: 2/hour", "  ::ffff:192.0.2.1: 3/hour", "  2001:db8:2::: 4/hour",
		"  2001:db8:3::/64: 5/hour", "deny:", "  ips: [::1, 2001:db8:4::, ::ffff:10.0.0.0/104]", "allow:", "  ips:", "  - fe80::/10", "  - ::2")
	for caller, want := range map[string]int64{"2001:db8:0:1:ffff::": 2, "192.0.2.1": 3, "[2001:db8:2::9]:80": 4, "2001:db8:3::1": 5, "192.0.2.2": 1} {
		assert.Equal(t, want, count(t, rule, caller), caller)
	}
	assert.Subset(t, rule.Describe(), []string{"Denies requests from ::1, 2001:db8:4::, 10.0.0.0/8.", "Exempts requests from fe80::/10, ::2."})
	denied, allowed := rule.Listed("10.1.2.3")
	assert.True(t, denied && !allowed)
	_, err := rule.Check("alice", "")
	assert.ErrorContains(t, err, "not an IP address")
}

func TestNestedAndRepeatedRanges(t *testing.T) {
	rule := readRule(t, limit, "deny:", "  ips: [10.0.0.0/24, 10.1.0.0/16, 2001:db8::/32, 10.0.0.0/8, 10.2.0.1, 10.0.0.0/8, 9.0.0.1, 11.0.0.1]")
	for caller, want := range map[string]bool{
		"9.0.0.1": true, "9.255.255.255": false, "10.0.0.0": true, "10.0.1.0": true, "10.1.2.3": true, "10.255.255.255": true,
		"11.0.0.0": false, "11.0.0.1": true, "2001:db8:ffff::1": true, "2001:db9::": false, "unix": false,
	} {
		denied, _ := rule.Listed(caller)
		assert.Equal(t, want, denied, caller)
	}
}

func TestAPIKeysMatchRawOrDigestedAndAreNeverShown(t *testing.T) {
	for _, written := range []string{secret, keyfunc.Digest(secret), fmt.Sprintf("SHA256:%X", sha256.Sum256([]byte(secret)))} {
		rule := readRule(t, "key: [apikey K, ip]", limit, "overrides:", "  "+written+"|2001:db8::1: 2/hour")
		assert.EqualValues(t, 2, count(t, rule, secret+"|2001:db8::2"))
		assert.Contains(t, rule.Describe(), "Override for "+keyfunc.Digest(secret)+"|2001:db8::/64: 2/hour.")
	}
	assert.NotContains(t, describe(t, oneRule("key: func token", limit, "deny:", "  keys: "+secret)), secret)

	for _, wrong := range []string{
		"overrides: {S: lots}", "overrides: {S: 1/hour, S: 2/hour}", "overrides: {1/hour: S}", "overrides: {a: 1/hour S}",
		"S: 1/hour", "deny: {ips: [S]}", "deny: {S: 1}", "deny: {keys: [S", `deny: {keys: "S`, "deny: {keys: *S}", "S", "shadow: S",
		"deny: {keys: [S S]}", "deny: {keys: !S a}", "deny: {keys: !S!a b}", "deny: {keys: &S [*S]}", "<<: S",
	} {
		_, err := rulesfile.Read(save(t, oneRule("key: apikey K", limit, strings.ReplaceAll(wrong, "S", secret))))
		require.Error(t, err, wrong)
		assert.NotContains(t, err.Error(), secret)
	}
}

func TestControlCharactersAreEscaped(t *testing.T) {
	rule := readRule(t, "key: user id", limit, "overrides:", `  "a\e[2J\n\u202e": 2/hour`)
	assert.Contains(t, rule.Describe(), `Override for a\x1b[2J\n\u202e: 2/hour.`)
}

func TestWaysOfSavingReadTheSame(t *testing.T) {
	text := sample(t)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	require.NoError(t, err)
	for name, variant := range map[string]string{
		"Notepad":         "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n"),
		"UTF-16":          utf16,
		"trailing blanks": strings.ReplaceAll(text, "\n", " \t\n"),
		"no last newline": strings.TrimSpace(text),
		"blank lines":     strings.ReplaceAll(text, "\n", "\n\n"),
		"wide indents":    strings.ReplaceAll(text, "  ", "    "),
		"aligned values":  strings.ReplaceAll(text, "limit: ", "limit  :   "),
		"tab after colon": strings.ReplaceAll(text, "limit: ", "limit:\t"),
		"markers":         "---\n" + text + "...\n",
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, describe(t, text), describe(t, variant)) })
	}
	assert.Equal(t, describe(t, oneRule(limit+" prefetch")), describe(t, oneRule(limit, "prefetch: yes")))
	assert.NotEqual(t, describe(t, oneRule(limit)), describe(t, oneRule(limit, "prefetch: yes")))
	assert.Equal(t, describe(t, oneRule(limit, "shadow: true")), describe(t, `{"rules": {"r": {"limit":"1/hour", "shadow": true}}}`))
}

func TestLargeFiles(t *testing.T) {
	var b strings.Builder
	for i := range 50_000 {
		fmt.Fprintf(&b, "      user%d: %d/hour\n", i, i%100)
	}
	set, err := rulesfile.Read(save(t, oneRule("key: user id", limit, "overrides:")+b.String()))
	require.NoError(t, err)
	assert.EqualValues(t, 99, count(t, set.Rules()[0], "user49999"))
	assert.Less(t, len(set.Rules()[0].Describe()), 30)

	_, err = rulesfile.Read(save(t, strings.Repeat("#", 8<<20+1)))
	assert.ErrorContains(t, err, "larger than 8 MiB")
}

func FuzzRead(f *testing.F) {
	f.Add(sample(f))
	for _, m := range mistakes {
		f.Add(m.text)
	}
	path := save(f, "")
	f.Fuzz(func(t *testing.T, text string) {
		set, err := rulesfile.Read(write(t, path, text))
		if err != nil {
			var invalid *rulesfile.Error
			require.ErrorAs(t, err, &invalid)
			for _, problem := range invalid.Problems {
				require.NotRegexp(t, `\pC`, problem.Cause)
			}
			return
		}
		require.NotEmpty(t, set.Rules())
		for _, rule := range set.Rules() {
			require.NoError(t, rule.LimitOf("", "").Validate())
			require.NotRegexp(t, `\pC`, rule.Name()+strings.Join(rule.Describe(), ""))
		}
	})
}
