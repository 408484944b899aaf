package rootfs

import (
	"cmp"
	_ "embed"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/internal/sys/shell"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// Login shells, su and sudo all discard some of the variables that a command starts with. The files written here make
// the template's variables the defaults of those programs too.

const (
	// profileFile sorts first, so that the image's own scripts can add to its PATH.
	profileFile = "/etc/profile.d/00-paddock.sh"
	sudoersFile = "/etc/sudoers.d/paddock-env"
	// savedPrefix begins the name of the copy that a command has of each of resetByProfile.
	savedPrefix = "PADDOCK_LOGIN_"
)

//go:embed login.sh
var profileHeader string

var (
	// resetByProfile are the variables that /etc/profile overwrites: PATH in Debian, and both in Alpine.
	resetByProfile = []string{"PATH", "PAGER"}
	// perUserVariables describe one user or session, so a template's values would be wrong after a change of user.
	perUserVariables = []string{"HOME", "USER", "LOGNAME", "SHELL", "MAIL", "PWD", "OLDPWD", "SHLVL"}
)

// SaveForLogin adds to a command's environment a copy of each variable that /etc/profile overwrites. A login shell
// within the command restores the variable from that copy.
func SaveForLogin(env map[string]string) {
	for _, name := range resetByProfile {
		if value, ok := env[name]; ok {
			env[savedPrefix+name] = value
		}
	}
}

// WriteLoginFiles makes env the default environment of login shells and of sudo. Every user can read the files, so env
// must have the template's variables and not a sandbox's own, which may be secret.
//
// An image may have neither a profile nor sudo, or something odd in their place. That must not stop it from booting, so
// a file that cannot be written is left out.
func WriteLoginFiles(env map[string]string) {
	if isDirectory(filepath.Dir(profileFile)) {
		_ = writeManaged(profileFile, loginProfile(env))
	}
	if isDirectory(filepath.Dir(sudoersFile)) {
		// visudo wants the mode 0440, which writeManaged keeps if the file exists.
		_ = os.Remove(sudoersFile)
		_ = os.WriteFile(sudoersFile, nil, 0o440)
		_ = writeManaged(sudoersFile, sudoDefaults(env, readSudoers()))
	}
}

func isDirectory(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// loginProfile returns a script for /etc/profile.d.
func loginProfile(env map[string]string) string {
	var script strings.Builder
	script.WriteString(profileHeader)
	fmt.Fprintf(&script, "paddock_path=%s\n", shell.Quote(cmp.Or(env["PATH"], guestapi.DefaultPath)))
	fmt.Fprintf(&script, "paddock_restore_path \"${%sPATH:-$paddock_path}\"\nunset paddock_path\n", savedPrefix)
	fmt.Fprintf(&script, "[ -z \"${%[1]sPAGER+set}\" ] || export PAGER=\"$%[1]sPAGER\"\n", savedPrefix)

	script.WriteString("\n# `su -` and sshd start a login shell with an empty environment.\n")
	for _, name := range sharedNames(env) {
		fmt.Fprintf(&script, "[ -n \"${%[1]s+set}\" ] || export %[1]s=%[2]s\n", name, shell.Quote(env[name]))
	}
	return script.String()
}

// sharedNames returns the sorted names of the variables, other than PATH, that suit every user and a shell can set.
func sharedNames(env map[string]string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(env)), func(name string) bool {
		return name == "PATH" || slices.Contains(perUserVariables, name) || !isWord(name) || isDigit(name[0])
	})
}

// isWord reports whether text has only letters, digits and underscores, and is not empty.
func isWord(text string) bool {
	const wordCharacters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"
	return text != "" && strings.Trim(text, wordCharacters) == ""
}

func isDigit(c byte) bool { return c >= '0' && c <= '9' }

// readSudoers returns the text of all the files that sudo reads by default.
func readSudoers() string {
	dropIns, _ := filepath.Glob(filepath.Dir(sudoersFile) + "/*") // The pattern is valid.
	var text strings.Builder
	for _, file := range append(dropIns, "/etc/sudoers") {
		info, err := os.Stat(file)
		ignoredBySudo := strings.Contains(filepath.Base(file), ".") || strings.HasSuffix(file, "~")
		if err != nil || !info.Mode().IsRegular() || ignoredBySudo {
			continue
		}
		content, _ := os.ReadFile(file) // A rule that is not read only leaves its user with sudo's own defaults.
		text.Write(content)
		text.WriteString("\n")
	}
	return text.String()
}

// sudoDefaults returns a sudoers file that keeps env's variables and uses its PATH. That could give root to a user whom
// the image allows only certain commands, so it applies just to those who may run anything without a password.
func sudoDefaults(env map[string]string, sudoers string) string {
	unrestricted := regexp.MustCompile(
		`(?m)^[ \t]*(%?[a-z_][a-z0-9_-]*)[ \t]+ALL *= *(\((ALL|root)( *: *ALL)?\))? *NOPASSWD *: *ALL[ \t]*$`)
	users := []string{"root"}
	for _, rule := range unrestricted.FindAllStringSubmatch(sudoers, -1) {
		users = append(users, rule[1])
	}
	slices.Sort(users)
	prefix := "Defaults:" + strings.Join(slices.Compact(users), ",")

	var file strings.Builder
	file.WriteString("# Paddock writes this file whenever a sandbox boots, so that sudo has the template's variables.\n")
	for _, name := range sharedNames(env) {
		fmt.Fprintf(&file, "%s env_keep += %q\n", prefix, name)
	}
	// One syntax error can disable sudo, so a PATH that would need escaping is left out.
	if path := withSystemDirectories(env["PATH"]); !strings.ContainsAny(path, "\"\\\r\n") {
		fmt.Fprintf(&file, "%s secure_path = \"%s\"\n", prefix, path)
	}
	return file.String()
}

// withSystemDirectories returns the absolute directories of a PATH, followed by any of the system's that it lacks.
func withSystemDirectories(path string) string {
	var dirs []string
	for dir := range strings.SplitSeq(path+":"+guestapi.DefaultPath, ":") {
		if filepath.IsAbs(dir) && !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return strings.Join(dirs, ":")
}
