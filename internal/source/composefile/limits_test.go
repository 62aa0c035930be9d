package composefile

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
)

func fill(format string, i int) string {
	return strings.NewReplacer("<i>", fmt.Sprint(i), "<next>", fmt.Sprint(i+1)).Replace(format)
}

func repeat(n int, format string) string {
	var all strings.Builder
	for i := range n {
		all.WriteString(fill(format, i))
	}
	return all.String()
}

func numbered(n int, name, format string) files {
	project := files{}
	for i := range n {
		project[fmt.Sprintf(name, i)] = fill(format, i)
	}
	return project
}

func (f files) with(name, content string) files {
	f[name] = content
	return f
}

var billionLaughs = "x-0: &a0 [a]\n" + repeat(10, "x-<next>: &a<next> ["+strings.Repeat("*a<i>,", 10)+"]\n")

func TestLimits(t *testing.T) {
	const (
		tooMany  = "the project expands to more than 1000000 values; repeat less, or split it"
		tooLarge = "the project expands to more than 32 MiB of text; repeat less, or split it"
		aliased  = "aliases multiply this file more than 100 times; use fewer aliases inside anchors"
		tooDeep  = "this is nested more than 100 deep; flatten it"
	)
	megabyte := strings.Repeat("x", 1<<20)
	cases := []struct {
		name    string
		project files
		want    string
	}{
		{"large file", only(strings.Repeat("#", MaxFileSize+1)), "compose.yaml: the file is larger than 8 MiB; split it"},
		{"endless include", only("include: [/dev/zero]"), "compose.yaml:1: include: /dev/zero: the file is larger than 8 MiB; split it"},
		{"endless env_file", only(web + "    env_file: /dev/zero"), "compose.yaml:4: services.web.env_file: /dev/zero: the file is larger than 8 MiB; split it"},
		{"services", only("services:\n" + repeat(MaxServices+1, "  s<i>: {image: a}\n")), "compose.yaml:5002: the project has more than 5000 services; split it"},
		{"services through include", files{"compose.yaml": "include: [a.yaml]\nservices:\n" + repeat(MaxServices, "  s<i>: {image: a}\n"), "a.yaml": web},
			"a.yaml:2: the project has more than 5000 services; split it"},
		{"flow nesting", only("x-a: " + strings.Repeat("[", 9000) + strings.Repeat("]", 9000)), "compose.yaml:1: " + tooDeep},
		{"block nesting", only("x-a:\n " + strings.Repeat("- ", 20000) + "a"), "compose.yaml:2: " + tooDeep},
		{"nesting by alias", only("x-0: &a0 []\n" + repeat(MaxDepth, "x-<next>: &a<next> [*a<i>]\n")), "compose.yaml:100: " + tooDeep},
		{"billion laughs", only(billionLaughs), "compose.yaml:5: " + aliased},
		{"billion laughs, included", files{"compose.yaml": "include: [a.yaml]", "a.yaml": billionLaughs}, "a.yaml:5: " + aliased},
		{"billion laughs, extended", files{"compose.yaml": web + "    extends: {file: a.yaml, service: a}", "a.yaml": billionLaughs}, "a.yaml:5: " + aliased},
		{"long text by alias", only("x-a: &a " + megabyte + "\nx-b: [" + strings.Repeat("*a,", 40) + "]"), "compose.yaml:2: " + tooLarge},
		{"long text by extends", only(web + "    user: " + megabyte + "\n" + repeat(40, "  s<i>: {extends: web}\n")), "compose.yaml:41: services.s36: " + tooLarge},
		{"dense list", only("x-a: [" + strings.Repeat("a,", 2*MaxNodes) + "]"), "compose.yaml:1: " + tooMany},
		{"port ranges", only("services:\n" + repeat(4, "  s<i>: {image: a, ports: [1-65535]}\n")), "compose.yaml:5: services.s3.ports: " + tooMany},
		{"variables that double", only(web).with(".env", "A0=x\n"+repeat(60, "A<next>=$A<i>$A<i>\n")), ".env:25: " + tooLarge},
		{"crowded line", only(web + "    user: " + strings.Repeat("${A:-a}", 1000)),
			"compose.yaml:4: services.web.user: 1000 variables are too many for a line this long; spread them over several lines"},
		{"chain of includes", numbered(2*MaxDepth, "%d.yaml", "include: [<next>.yaml]").with("compose.yaml", "include: [0.yaml]"),
			"99.yaml:1: include: includes are nested more than 100 deep; include the files side by side"},
		{"chain of extends", only("services:\n  s0: {image: a}\n" + repeat(MaxDepth+1, "  s<next>: {extends: s<i>}\n")),
			"compose.yaml:103: services.s101.extends: this chain is more than 100 long; extend a common base instead"},
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			enter(t, c.project)
			_, err := loadStack(t, Options{}, Selection{})
			message, _, _ := strings.Cut(inputMessage(t, err), "\n")
			equal(t, "message", message, c.want)
		})
	}
}

func TestBombsAreRefusedBeforeTheyGrow(t *testing.T) {
	for _, bomb := range []string{billionLaughs, "x-a: " + strings.Repeat("[", 9000) + strings.Repeat("]", 9000)} {
		enter(t, only(bomb))
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := Identify(Options{})
		runtime.ReadMemStats(&after)
		if allocated := (after.TotalAlloc - before.TotalAlloc) >> 20; err == nil || allocated > 50 {
			t.Errorf("got %v after %d MiB", err, allocated)
		}
	}
}

func TestDiamondsAreReadOnce(t *testing.T) {
	const levels = 40
	enter(t, numbered(levels, "%d.yaml", "include: [<next>.yaml, ./<next>.yaml]").with("40.yaml", web).with("compose.yaml", "include: [0.yaml]"))
	equal(t, "services", mustStack(t).Names(), []string{"web"})
}

// layered has n services that each depend on the two before: the worst case of a search for cycles by paths.
func layered(n int) files {
	var file strings.Builder
	file.WriteString("x-base: &base {image: nginx}\nservices:\n  s0: *base\n  s1: *base\n")
	for i := 2; i < n; i++ {
		fmt.Fprintf(&file, "  s%d: {<<: *base, depends_on: [s%d, s%d]}\n", i, i-1, i-2)
	}
	return only(file.String())
}

func TestTheLargestProjectLoads(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	enter(t, layered(MaxServices))
	s, err := loadStack(t, Options{}, Selection{Services: []string{"s2499"}})
	must(t, err)
	equal(t, "selected and not", []int{len(s.Services), len(s.Unselected)}, []int{2500, 2500})
}

func BenchmarkLoad(b *testing.B) {
	for _, n := range []int{5, 50, 500, MaxServices} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			enter(b, layered(n))
			for b.Loop() {
				mustStack(b)
			}
		})
	}
}

func BenchmarkBillionLaughs(b *testing.B) {
	enter(b, only(billionLaughs))
	for b.Loop() {
		_, err := Identify(Options{})
		inputMessage(b, err)
	}
}
