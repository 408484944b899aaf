package taskfile

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/tasks"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// folder has a.txt, sub/a.txt and sub/b.txt.
func folder(t testing.TB) string {
	dir := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(dir, "sub"), 0o755))
	for _, name := range []string{"a.txt", "sub/a.txt", "sub/b.txt"} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), nil, 0o644))
	}
	return dir
}

func parse(dir, text string) (*File, error) { return read(strings.NewReader(text), "tasks", dir) }

// forms are the same two tasks, and the lines where they start.
var forms = map[string][2]int{
	"```json\n" + `{"id":1,"cmd":"echo \"a\""}` + "\n" + `{"id":"é","prompt":"x,\ny"}` + "\n```":                             {2, 3},
	"```csv\nid,cmd,prompt\n1,echo \"a\"\né,,\"x,\ny\"\n```\n":                                                               {3, 4},
	`{"id":1,"command":"echo \"a\""}` + "\n" + `{"id":"é","prompt":"x,\ny"}`:                                                 {1, 2},
	"\ufeff# tasks\r\n" + `{"taskId":"1","cmd":"echo \"a\"","prompt":null}` + "\r\n\r\n" + `{"id":"é","prompt":"x,\ny"}`:     {2, 4},
	"[\n" + `{"id":1,"command":"echo \"a\""},` + "\n" + `{"id":"é","prompt":"x,\ny"}` + "\n]":                                {2, 3},
	"{\n \"id\": 1,\n \"command\": \"echo \\\"a\\\"\"\n}\n{\n \"instance_id\": \"é\", \"prompt\": \"x,\\ny\", \"env\":{}\n}": {1, 5},
	"id,command,prompt\n1,\"echo \"\"a\"\"\",\né,,\"x,\ny\"\n":                                                               {2, 3},
	"id, command, prompt\n1, echo \"a\"\nid,command,prompt\né, , \"x,\ny\"":                                                  {2, 4},
	"sep=;\r\n[Draft] \"my tasks;;\r\n;;\r\n Task ID ;Prompt;CMD;;\r\n;;\r\né;\"x,\r\ny\";;;\r\n1;;echo \"a\";;\r\n;;\r\n":   {8, 6},
	"Prompt\n\nid\tcommand\t\"Prompt\n\"\n1\techo \"a\"\né\t\t\"x,\ny\"":                                                     {5, 6},
}

func TestForms(t *testing.T) {
	for text, lines := range forms {
		file, err := parse(".", text)
		require.NoError(t, err, text)
		require.ElementsMatch(t, []Row{
			{Line: lines[0], Task: paddock.Task{ID: "1", Command: `echo "a"`}},
			{Line: lines[1], Task: paddock.Task{ID: "é", Prompt: "x,\ny"}},
		}, file.Rows, text)
		require.Empty(t, file.Ignored, text)
	}
}

func TestEveryField(t *testing.T) {
	dir := folder(t)
	for _, text := range []string{
		"\n" + `{"id":12345678901234567890,"command":["echo","it's","","$X"],"template":"code","repo":"https://example.com/r","base_commit":"abc",` +
			`"env":{"A":1,"B":"x y"},"inputs":["a.txt","sub/"],"out":["o","p q"],"timeout":300,"check":"[ \"$A\" ]",` +
			`"check_files":[{"path":"t","text":"hi"},{"path":"u/v","from":"sub/b.txt"}],"notes":"n"}`,
		"ID,Command,Template,Repository,Branch,Env,Input files,Output paths,Timeout,Check,Check files,notes\n" +
			`12345678901234567890,"[""echo"",""it's"","""",""$X""]",code,https://example.com/r,abc,"A=1` + "\n" + `B=x y",a.txt; sub/,"o` + "\n" + `p q",0:05:00,"[ ""$A"" ]",` +
			`"[{""path"":""t"",""text"":""hi""},{""path"":""u/v"",""from"":""sub/b.txt""}]",n`,
	} {
		name := filepath.Join(dir, "tasks.txt")
		require.NoError(t, os.WriteFile(name, []byte(text), 0o644))
		file, err := Read(name)
		require.NoError(t, err)
		require.Equal(t, &File{Ignored: []string{"notes"}, Rows: []Row{{
			Line: 2,
			Task: paddock.Task{
				ID: "12345678901234567890", Command: `echo 'it'\''s' '' '$X'`, Template: "code", Git: "https://example.com/r", Ref: "abc",
				Env: map[string]string{"A": "1", "B": "x y"}, Outputs: []string{"o", "p q"}, Timeout: 5 * paddock.Minute,
				Check: `[ "$A" ]`, CheckFiles: []paddock.TaskFile{{Path: "t", Text: "hi"}},
			},
			Local:      []Local{{"a.txt", dir + "/a.txt"}, {"sub", dir + "/sub"}},
			CheckLocal: []Local{{"u/v", dir + "/sub/b.txt"}},
		}}}, file)
	}
}

func TestStandardInputInUTF16(t *testing.T) {
	dir := folder(t)
	t.Chdir(dir)
	saved := []byte{0xff, 0xfe}
	for _, c := range []byte(`{"id":"a","cmd":"c","files":"sub/b.txt","check":"c","check_files":{"z":"1","y":""}}`) {
		saved = append(saved, c, 0)
	}
	require.NoError(t, os.WriteFile("sub/tasks", saved, 0o644))
	f, err := os.Open("sub/tasks")
	require.NoError(t, err)
	defer f.Close()
	defer func(stdin *os.File) { os.Stdin = stdin }(os.Stdin)
	os.Stdin = f
	file, err := Read("-")
	require.NoError(t, err)
	require.Equal(t, []Local{{"b.txt", dir + "/sub/b.txt"}}, file.Rows[0].Local)
	require.Equal(t, []paddock.TaskFile{{Path: "z", Text: "1"}, {Path: "y"}}, file.Rows[0].CheckFiles)
}

func TestIgnored(t *testing.T) {
	file, err := parse(".", ",id,task_id,_id,prompt,comment,hint,key,chunk,promt,outputs,output\n0,a,b,c,p,1,1,1,1,1,,42\n1,b,b,c,p,1")
	require.NoError(t, err)
	require.Equal(t, paddock.Task{ID: "a", Prompt: "p"}, file.Rows[0].Task)
	require.Equal(t, []string{"column 1", "task_id", "_id", "comment", "hint", "key", "chunk", "promt", "output"}, file.Ignored)
}

func TestTimeouts(t *testing.T) {
	for cell, seconds := range map[string]float64{"90": 90, "1.5": 1.5, "1,5": 1.5, "3.00E+02": 300, "5 min": 300, "1:02:03": 3723, "0.250": 0.25} {
		got, err := readTimeout(value{cell: cell})
		require.NoError(t, err, cell)
		require.Equal(t, paddock.Duration(seconds*float64(paddock.Second)), got, cell)
	}
	for cell, cause := range map[string]string{
		"5:00": "hours and minutes", "1,500": "thousands", "1.500": "thousands", "0.003472222": "part of a day", "-1": "negative", "soon": "not a duration", "1e99": "100 years",
	} {
		_, err := readTimeout(value{cell: cell})
		require.ErrorContains(t, err, cause)
	}
}

func TestScriptsInCells(t *testing.T) {
	for cell, want := range map[string]string{
		"TRUE": "true", "[ -f a ]": "[ -f a ]", `[ "a" = "b,c" ]`: `[ "a" = "b,c" ]`, `[ "A=1", "b" ]`: "'A=1' b", "grep '\u00a0' a": "grep '\u00a0' a",
	} {
		got, err := readScript(value{cell: cell})
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
}

func with(members string) string { return `{"id":"a","command":"c",` + members + "}" }

var mistakes = map[string]string{
	" \n":                                      "tasks has no tasks",
	"[]":                                       "tasks has no tasks",
	"id,command\n,\n":                          "tasks has no tasks",
	"a,ls\nb,pwd":                              "line 1: this is neither JSON objects nor CSV with a header",
	"id,command\na,caf\xe9":                    "tasks: line 2 is not UTF-8",
	"id,command\na,ls\u00a0-l":                 "has a no-break space",
	"command\nls":                              "line 2: the task has no id",
	"id,command\na,ls\n\na,ls":                 `line 4: the id "a" is also on line 2`,
	"Title\nid,promt\na,p":                     `line 2: "promt" is not a field, but is close to prompt`,
	"id,command,ID\na,b,c":                     `line 1: "ID" repeats "id"`,
	"id,command,\na,echo 1,2":                  "line 2: the row has 3 cells, and the header only 2",
	"id,command\na,\"ls\nb,ls":                 "line 2: a quote is not closed",
	"id,command,check\na,echo \"1,2\"":         "line 2: a quote is not closed",
	"id,command,outputs\na,ls,\"x, y\"":        "may be one path or several",
	"id,command,outputs\na,ls,['x']":           "outputs: bad JSON",
	"id,command,env\na,ls,secret":              "env: line 1 is not NAME=VALUE",
	"{\n\"id\": 1,\n\"command\" 2\n}":          "line 3: bad JSON",
	"[" + with(`"x":1`):                        "line 1: the array has no closing ]",
	with(`"x":1`) + "\n7":                      "line 2: the row is not a JSON object",
	with(`"id":"b"`):                           `the key "id" is repeated`,
	with(`"chek":"c"`):                         "close to check;",
	with(`"tmeot":1`):                          "close to timeout",
	with(`"evn":{}`):                           "close to env",
	with(`"commit":"a","branch":"b"`):          `"commit" and "branch" both give the ref`,
	with(`"prompt":["p"]`):                     "prompt: found a list; give a string",
	with(`"check":["sleep",1]`):                "check: found a number; give a string",
	with(`"timeout":true`):                     "timeout: found true; give seconds",
	with(`"env":{"A":null}`):                   `env: "A": found null`,
	with(`"env":"A=1"`):                        "env: found a string; give an object",
	with(`"input":"missing"`):                  `input: "missing" does not exist`,
	with(`"files":[""]`):                       "a path is empty",
	with(`"files":["a.txt","sub/a.txt"]`):      `two files for the path "a.txt"`,
	with(`"files":[{"path":"a"}]`):             "needs either text or from",
	with(`"files":[{"path":"a","txt":"b"}]`):   `unknown key "txt"`,
	with(`"files":{"path":"a","text":"text"}`): "put it in a list",
	with(`"check_files":"a.txt"`):              "check_files but no check",
}

func TestMistakes(t *testing.T) {
	dir := folder(t)
	for text, cause := range mistakes {
		_, err := parse(dir, text)
		require.ErrorContains(t, err, cause, text)
		require.True(t, errdefs.Is(err, errdefs.Invalid), text)
		require.NotContains(t, err.Error(), "\n", text)
	}
}

func TestBadRowsAreReportedTogether(t *testing.T) {
	_, err := parse(".", `{"id":"a"`+"\n"+`{"id":"b","command":"c"}`+"\n"+strings.Repeat("{}\n", 30))
	require.Error(t, err)
	lines := strings.Split(err.Error(), "\n")
	require.Len(t, lines, 21)
	require.Contains(t, lines[0], "tasks, line 1: the JSON does not end")
	require.Contains(t, lines[19], "tasks, line 21: the task has no id")
	require.Equal(t, "tasks has more bad rows than these 20", lines[20])
}

func TestLimits(t *testing.T) {
	var text strings.Builder
	for i := range maxRows {
		fmt.Fprintf(&text, `{"id":%d,"command":"c"}`+"\n", i)
	}
	file, err := parse(".", text.String())
	require.NoError(t, err)
	require.Len(t, file.Rows, maxRows)
	_, err = parse(".", text.String()+"{}")
	require.ErrorContains(t, err, "more than 10000 rows")
	_, err = parse(".", strings.Repeat(" ", maxSize+1))
	require.ErrorContains(t, err, "over the limit of 16 MiB")
}

func FuzzRead(f *testing.F) {
	for text := range forms {
		f.Add(text)
	}
	for text := range mistakes {
		f.Add(text)
	}
	dir := folder(f)
	f.Fuzz(func(t *testing.T, text string) {
		file, err := parse(dir, text)
		if err != nil {
			require.True(t, errdefs.Is(err, errdefs.Invalid, errdefs.TooLarge), err)
			return
		}
		require.NotEmpty(t, file.Rows)
		line := 1
		ids := map[string]bool{}
		for _, row := range file.Rows {
			require.NoError(t, tasks.Check(row.Task))
			require.False(t, ids[row.ID])
			require.GreaterOrEqual(t, row.Line, line)
			line = row.Line
			ids[row.ID] = true
		}
	})
}
