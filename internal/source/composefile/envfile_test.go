package composefile

import (
	"strings"
	"testing"

	"github.com/compose-spec/compose-go/v2/dotenv"
	"github.com/compose-spec/compose-go/v2/types"
	"pgregory.net/rapid"
)

// The file is cut into statements here, so the cuts must fall where compose-go's parser would make them.
func TestEnvFileMeansWhatItMeansToCompose(t *testing.T) {
	outer := types.Mapping{"B": "outer"}
	token := rapid.SampledFrom([]string{"\nA=", "\nB=", "\nC: ", "\nexport D=", "\nB\n", "\n", `"`, `'`, `\`, " ", " #", "x", "$A", "${B}", "=", "é"})
	rapid.Check(t, func(rt *rapid.T) {
		content := "A=" + strings.Join(rapid.SliceOfN(token, 0, 12).Draw(rt, "tokens"), "") + "\n"
		r := newReader(t.Context(), Options{})
		defer r.collectWarnings()()
		want, wantErr := dotenv.UnmarshalWithLookup(content, outer.Resolve)
		got := map[string]string{}
		err := r.parseEnv(&source{text: content}, got, outer.Resolve)
		equal(rt, "refused", err != nil, wantErr != nil)
		if err == nil {
			equal(rt, "variables", got, want)
		}
	})
}

func TestEnvFilesOfAService(t *testing.T) {
	enter(t, files{
		"compose.yaml": web + `    environment: {OWN: own, BOTH: own}
    env_file: [a.env, {path: raw.env, format: raw}, {path: absent.env, required: false}]
    labels: {both: own}
    label_file: labels
`,
		"a.env":   "BOTH=file\nSEEN=$OWN $OUTER\nOUTER",
		"raw.env": "# comment\nRAW=\"$OWN\" \nUNSET\n",
		"labels":  "both=file\nother=file\n",
	})
	s := mustStack(t, "OUTER=outer").Services["web"]
	equal(t, "environment", environmentOf(s), map[string]string{"OWN": "own", "BOTH": "own", "SEEN": "own outer", "OUTER": "outer", "RAW": `"$OWN" `})
	equal(t, "labels", s.Compose.Labels, types.Labels{"both": "own", "other": "file"})
	equal(t, "files left", len(s.Compose.EnvFiles)+len(s.Compose.LabelFiles), 0)
}

func TestMissingEnvFileStopsOnlyWhatNeedsIt(t *testing.T) {
	enter(t, only(web+"  api: {image: a, env_file: absent.env}\n"))
	l, err := Load(t.Context(), Options{}, Selection{})
	must(t, err)
	equal(t, "services", l.List("services"), []string{"api", "web"})
	_, err = loadStack(t, Options{}, Selection{Services: []string{"web"}})
	must(t, err)
}

func TestReadEnvFile(t *testing.T) {
	enter(t, files{"a.env": encodings["PowerShell"]("A=$B\nC='$B'\n")})
	vars, err := ReadEnvFile("a.env", map[string]string{"B": "b"})
	must(t, err)
	equal(t, "variables", vars, map[string]string{"A": "b", "C": "$B"})
}
