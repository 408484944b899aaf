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

// A foreign credential is one that the sandbox has supplied itself. It is recognized by the name of its header or
// parameter, or by the format of its value.

// These expressions match names that have been through normalizeName.
var (
	credentialName = regexp.MustCompile(`(authorization|authentication|auth|token|secret|password|passwd|` +
		`credentials?|signature|jwt|bearer|(api|access|app|auth|secret|private|license|subscription)key)$|` +
		`^(key|sig|pwd|phpsessid|jsessionid)$`)
	// harmlessTokenName matches the tokens and keys that paginate a list or identify a request.
	harmlessTokenName = regexp.MustCompile(`(page|paging|pagination|next|prev|previous|continuation|continue|cursor|` +
		`sync|delta|skip|resume|start|idempotency|websocket|cache|partition|routing|csrf|xsrf|max|per)(token|key)$`)
)

// These expressions match values.
var (
	// knownKeyFormat matches a bearer token, or a value that starts like the API keys of a well-known service.
	knownKeyFormat = regexp.MustCompile(`^(?i:bearer) \S|(^|api-key\.)(sk-|[sr]k_(live|test)_|gh[pousr]_|github_pat_|` +
		`glpat-|hf_|xox[abps]-|AIza|npm_|pypi-)[\w-]{16}`)
	// authScheme matches the word before a credential, such as Bearer or DeepL-Auth-Key.
	authScheme = regexp.MustCompile(`^(?i:bearer|basic|token|oauth|bot|key|api-?key|[a-z-]+-(key|token))$`)
	// unsetValue matches what clients send when they have no key.
	unsetValue  = regexp.MustCompile(`^(?i:|null|none|undefined|true|false|0|1)$`)
	placeholder = regexp.MustCompile(PlaceholderPrefix + `[a-z2-7]{26}`)
)

// loadBalancerCookie matches the names of the cookies that Cloudflare and AWS set, which identify no account.
var loadBalancerCookie = regexp.MustCompile(`^(__cf_bm|__cflb|__cfruid|_cfuvid|AWSALB(TG)?(CORS)?|AWSELB(CORS)?)$`)

// maxDummyPassword is the length of the longest fixed password that a service expects with a token as the user name.
const maxDummyPassword = len("x-oauth-basic")

// IssuedFunc reports whether the host itself gave the sandbox a cookie or a query parameter.
type IssuedFunc func(name, value string) bool

// FindForeign looks for a credential in a request that came from neither the gateway nor the host. It returns the
// credential's location, such as "the header X-Api-Key", or "" if there is none. injections is the result of Plan.
func FindForeign(req *http.Request, credentials []*Credential, injections []Injection, wasIssued IssuedFunc) string {
	for _, name := range slices.Sorted(maps.Keys(req.Header)) {
		if name != "Cookie" && isForeignHeader(name, req.Header[name], credentials, injections) {
			return fmt.Sprintf("the header %.80s", name)
		}
	}
	for name := range req.Trailer {
		if isCredentialHeader(name, credentials) {
			return fmt.Sprintf("the trailer %.80s", name)
		}
	}
	if names := ForeignCookies(req, injections, wasIssued); len(names) > 0 {
		return fmt.Sprintf("the cookie %.40q", names[0])
	}
	for name, value := range QueryParameters(req.URL.RawQuery) {
		if IsCredentialParameter(name, value) && !hasOnlyPlaceholders(value) && !wasIssued(name, value) {
			return fmt.Sprintf("the query parameter %.40q", name)
		}
	}
	return ""
}

// normalizeName converts a name to lower case and keeps only its letters and digits.
func normalizeName(name string) string {
	return strings.Map(func(c rune) rune {
		if (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') {
			return c
		}
		return -1
	}, strings.ToLower(name))
}

// IsCredentialParameter reports whether a query parameter looks like a credential, by its name or its value.
func IsCredentialParameter(name, value string) bool {
	name = normalizeName(name)
	if credentialName.MatchString(name) && !harmlessTokenName.MatchString(name) {
		return true
	}
	return knownKeyFormat.MatchString(value)
}

// isCredentialHeader reports whether a header's name suggests a credential, or is the header of a granted secret.
func isCredentialHeader(name string, credentials []*Credential) bool {
	name = normalizeName(name)
	for _, credential := range credentials {
		if credential.Value != "" && normalizeName(credential.headerName()) == name {
			return true
		}
	}

	// Any header that ends in "key" counts. In a query, such a name is just as often the ID of a record.
	suggestsCredential := credentialName.MatchString(name) || strings.HasSuffix(name, "key")
	return suggestsCredential && !harmlessTokenName.MatchString(name)
}

func isForeignHeader(name string, values []string, credentials []*Credential, injections []Injection) bool {
	// An injection overwrites the whole header. Only when it replaces a placeholder does any of the sandbox's text
	// survive, and then only that of the first value.
	if injection := findInjection(injections, name); injection != nil {
		if !injection.replacesPlaceholder {
			return false
		}
		values = values[:1]
	}

	hasCredentialName := isCredentialHeader(name, credentials)
	return slices.ContainsFunc(values, func(value string) bool {
		return (hasCredentialName || knownKeyFormat.MatchString(value)) && !hasOnlyPlaceholders(value)
	})
}

// hasOnlyPlaceholders reports whether every credential in a value, if there is any, is a placeholder.
func hasOnlyPlaceholders(value string) bool {
	words := strings.FieldsFunc(value, func(c rune) bool { return strings.ContainsRune(" \t,;", c) })
	if len(words) == 2 && strings.EqualFold(words[0], "Basic") {
		if login, err := base64.StdEncoding.DecodeString(words[1]); err == nil {
			return isPlaceholderLogin(string(login))
		}
	}

	hasPlaceholder := placeholder.MatchString(value)
	for i, word := range words {
		if !isHarmlessWord(word, i == 0, hasPlaceholder) {
			return false
		}
	}
	return true
}

// isHarmlessWord reports whether one word of a credential's value is something other than a real credential.
func isHarmlessWord(word string, isFirst, valueHasPlaceholder bool) bool {
	if unsetValue.MatchString(word) {
		return true
	}
	if placeholder.MatchString(word) && !knownKeyFormat.MatchString(word) {
		return true
	}
	if isFirst && authScheme.MatchString(word) {
		return true
	}
	if !valueHasPlaceholder {
		return false
	}

	// A placeholder may come with an unknown scheme, and with parameters such as realm=example.
	if isFirst && !knownKeyFormat.MatchString(word) {
		return true
	}
	name, _, isParameter := strings.Cut(word, "=")
	return isParameter && !IsCredentialParameter(name, "")
}

// isPlaceholderLogin reports whether USER:PASSWORD has no credential but a placeholder. The user name must not look
// like a key, because some hosts accept a key there and ignore the password.
func isPlaceholderLogin(login string) bool {
	if login == ":" {
		return true
	}
	user, password, _ := strings.Cut(login, ":")
	if placeholder.MatchString(user) {
		return len(password) <= maxDummyPassword || placeholder.MatchString(password)
	}
	return placeholder.MatchString(password) && !knownKeyFormat.MatchString(user)
}

// ForeignCookies returns the names of the cookies in a request that the host did not set.
func ForeignCookies(req *http.Request, injections []Injection, wasIssued IssuedFunc) []string {
	overwritesCookies := func(injection Injection) bool {
		return injection.HeaderName == "Cookie" && !injection.replacesPlaceholder
	}
	if slices.ContainsFunc(injections, overwritesCookies) {
		return nil
	}

	// req.Cookies is not used, because it drops malformed cookies that a server might still accept.
	var names []string
	for pair := range strings.SplitSeq(strings.Join(req.Header["Cookie"], ";"), ";") {
		name, value := SplitCookie(pair)
		isEmpty := name == "" && value == ""
		isPlaceholder := value != "" && placeholder.ReplaceAllString(value, "") == ""
		if isEmpty || isPlaceholder || loadBalancerCookie.MatchString(name) || wasIssued(name, value) {
			continue
		}
		names = append(names, name)
	}
	return names
}

// SplitCookie parses NAME=VALUE. As in a browser, text without an equals sign is a value with no name.
func SplitCookie(pair string) (name, value string) {
	name, value, hasName := strings.Cut(pair, "=")
	if !hasName {
		name = ""
		value = pair
	}
	return strings.TrimSpace(name), strings.Trim(value, "\" \t")
}

// QueryParameters yields the name and value of each parameter as a lenient server would read it: a semicolon is also
// a separator, and text with an invalid escape is kept as it is.
func QueryParameters(query string) iter.Seq2[string, string] {
	isSeparator := func(c rune) bool { return c == '&' || c == ';' }
	return func(yield func(name, value string) bool) {
		for pair := range strings.FieldsFuncSeq(query, isSeparator) {
			name, value, _ := strings.Cut(pair, "=")
			if !yield(unescapeLeniently(name), unescapeLeniently(value)) {
				return
			}
		}
	}
}

func unescapeLeniently(text string) string {
	unescaped, err := url.QueryUnescape(text)
	if err != nil {
		return text
	}
	return unescaped
}
