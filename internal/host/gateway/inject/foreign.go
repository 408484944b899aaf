package inject

import (
	"encoding/base64"
	"fmt"
	"iter"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// PlaceholderPrefix begins every placeholder.
const PlaceholderPrefix = "paddock-placeholder-"

// A credential is known by the name of its header or parameter, or by the look of its value.
// Names are compared in lower case, with only their letters and digits.
var (
	credentialName = regexp.MustCompile(`(authorization|authentication|auth|token|secret|password|passwd|` +
		`credentials?|signature|jwt|bearer|(api|access|app|auth|secret|private|license|subscription)key)$|` +
		`^(key|sig|pwd|phpsessid|jsessionid)$`)
	// credentialHeader adds what is a credential in a header, but in a query is as often the ID of a record.
	credentialHeader = regexp.MustCompile(`key$`)
	// otherToken are the tokens and keys that say where a list goes on, or which request this is.
	otherToken = regexp.MustCompile(`(page|paging|pagination|next|prev|previous|continuation|continue|cursor|` +
		`sync|delta|skip|resume|start|idempotency|websocket|cache|partition|routing|csrf|xsrf|max|per)(token|key)$`)
	// knownKey is how the keys of the large services begin.
	knownKey = regexp.MustCompile(`^(?i:bearer) \S|(^|api-key\.)(sk-|[sr]k_(live|test)_|gh[pousr]_|github_pat_|` +
		`glpat-|hf_|xox[abps]-|AIza|npm_|pypi-)[\w-]{16}`)
	// scheme is the word before a credential, as in Bearer or DeepL-Auth-Key.
	scheme = regexp.MustCompile(`^(?i:bearer|basic|token|oauth|bot|key|api-?key|[a-z-]+-(key|token))$`)
	// unset is what clients send when they have no key.
	unset       = regexp.MustCompile(`^(?i:|null|none|undefined|true|false|0|1)$`)
	placeholder = regexp.MustCompile(PlaceholderPrefix + `[a-z2-7]{26}`)
)

// Foreign returns where a request carries a credential that the gateway did not lend, or "" if it has none.
// uses are what the gateway will put in. issued reports whether the host itself handed out a cookie or a parameter.
func Foreign(req *http.Request, credentials []*Credential, uses []Use, issued func(name, value string) bool) string {
	for _, name := range slices.Sorted(maps.Keys(req.Header)) {
		if name != "Cookie" && foreignHeader(name, req.Header[name], credentials, uses) {
			return fmt.Sprintf("the header %.80s", name)
		}
	}
	for name := range req.Trailer {
		if isCredentialHeader(name, credentials) {
			return fmt.Sprintf("the trailer %.80s", name)
		}
	}
	if names := ForeignCookies(req, uses, issued); len(names) > 0 {
		return fmt.Sprintf("the cookie %.40q", names[0])
	}
	for name, value := range Parameters(req.URL.RawQuery) {
		if IsCredential(name, value) && !isBlank(value) && !issued(name, value) {
			return fmt.Sprintf("the query parameter %.40q", name)
		}
	}
	return ""
}

func compact(name string) string {
	return strings.Map(func(c rune) rune {
		if c >= 'a' && c <= 'z' || c >= '0' && c <= '9' {
			return c
		}
		return -1
	}, strings.ToLower(name))
}

// IsCredential reports whether a query parameter is one.
func IsCredential(name, value string) bool {
	name = compact(name)
	return credentialName.MatchString(name) && !otherToken.MatchString(name) || knownKey.MatchString(value)
}

func isCredentialHeader(name string, credentials []*Credential) bool {
	for _, c := range credentials {
		own, _, _ := strings.Cut(c.Header, ":")
		if c.Value != "" && compact(own) == compact(name) {
			return true
		}
	}
	name = compact(name)
	return (credentialName.MatchString(name) || credentialHeader.MatchString(name)) && !otherToken.MatchString(name)
}

func foreignHeader(name string, values []string, credentials []*Credential, uses []Use) bool {
	if i := slices.IndexFunc(uses, func(u Use) bool { return u.Header == name }); i >= 0 {
		// The gateway sets the whole header. Only a swap keeps any of the sandbox's text, and then of the first value.
		if !uses[i].Swapped {
			return false
		}
		values = values[:1]
	}
	named := isCredentialHeader(name, credentials)
	return slices.ContainsFunc(values, func(value string) bool {
		return (named || knownKey.MatchString(value)) && !isBlank(value)
	})
}

// isBlank reports whether a value has no credential in it but placeholders.
func isBlank(value string) bool {
	words := strings.FieldsFunc(value, func(c rune) bool { return strings.ContainsRune(" \t,;", c) })
	if len(words) == 2 && strings.EqualFold(words[0], "Basic") {
		pair, err := base64.StdEncoding.DecodeString(words[1])
		if err == nil {
			return isBlankLogin(string(pair))
		}
	}
	lent := placeholder.MatchString(value)
	for i, word := range words {
		name, _, isParameter := strings.Cut(word, "=")
		switch {
		case placeholder.MatchString(word) && !knownKey.MatchString(word), unset.MatchString(word):
		case i == 0 && (scheme.MatchString(word) || lent && !knownKey.MatchString(word)):
		case lent && isParameter && !IsCredential(name, ""):
		default:
			return false
		}
	}
	return true
}

// maxFiller is the length of x-oauth-basic, the longest password that goes with a token as the user's name.
const maxFiller = 13

// isBlankLogin allows a user's name beside a placeholder. Some hosts take a key in its place, and ignore the password.
func isBlankLogin(pair string) bool {
	user, password, _ := strings.Cut(pair, ":")
	if placeholder.MatchString(user) {
		return len(password) <= maxFiller || placeholder.MatchString(password)
	}
	return pair == ":" || placeholder.MatchString(password) && !knownKey.MatchString(user)
}

// balancerCookie names those of Cloudflare and of AWS's load balancers, which identify no account.
var balancerCookie = regexp.MustCompile(`^(__cf_bm|__cflb|__cfruid|_cfuvid|AWSALB(TG)?(CORS)?|AWSELB(CORS)?)$`)

// ForeignCookies returns the names of a request's cookies that the host did not set.
func ForeignCookies(req *http.Request, uses []Use, issued func(name, value string) bool) (names []string) {
	if slices.ContainsFunc(uses, func(u Use) bool { return u.Header == "Cookie" && !u.Swapped }) {
		return nil
	}
	// Not req.Cookies, which drops malformed ones that a server may still accept.
	for pair := range strings.SplitSeq(strings.Join(req.Header["Cookie"], ";"), ";") {
		name, value := SplitCookie(pair)
		blank := name == "" && value == "" || value != "" && placeholder.ReplaceAllString(value, "") == ""
		if !blank && !balancerCookie.MatchString(name) && !issued(name, value) {
			names = append(names, name)
		}
	}
	return names
}

// SplitCookie reads NAME=VALUE. Text with no equals sign is a value with no name, as it is to a browser.
func SplitCookie(pair string) (name, value string) {
	name, value, named := strings.Cut(pair, "=")
	if !named {
		name, value = "", name
	}
	return strings.TrimSpace(name), strings.Trim(value, "\" \t")
}

// Parameters yields those of a query as a lenient server reads them.
func Parameters(query string) iter.Seq2[string, string] {
	unescape := func(text string) string {
		plain, err := url.QueryUnescape(text)
		if err != nil {
			return text
		}
		return plain
	}
	return func(yield func(name, value string) bool) {
		for pair := range strings.FieldsFuncSeq(query, func(c rune) bool { return c == '&' || c == ';' }) {
			name, value, _ := strings.Cut(pair, "=")
			if !yield(unescape(name), unescape(value)) {
				return
			}
		}
	}
}
