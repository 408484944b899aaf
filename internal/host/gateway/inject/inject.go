// Package inject works out how to add a sandbox's credentials to its HTTP requests, and detects credentials that the
// sandbox has supplied itself.
//
// The gateway in the runner applies the result outside the sandbox, which only ever sees placeholders. The server
// uses this package to validate and describe credentials.
package inject

import (
	"encoding/base64"
	"net/http"
	"regexp"
	"slices"
	"strings"
)

const authorization = "Authorization"

// authHeaders are the headers in which a placeholder is replaced by its secret. A server might store or publish the
// value of any other header.
var authHeaders = []string{
	authorization, "X-Api-Key", "Api-Key", "Apikey", "X-Goog-Api-Key", "X-Auth-Token", "X-Api-Token", "Private-Token",
}

// gitPath matches the requests of Git and Git LFS, which send no credential until they have been refused once.
var gitPath = regexp.MustCompile(`/(info/refs|info/lfs/.*|git-upload-pack|git-receive-pack)$`)

// Injection is a header that the gateway sets on a request on behalf of a credential.
type Injection struct {
	*Credential

	HeaderName, HeaderValue string
	// replacesPlaceholder is set if HeaderValue is the request's own value, with the secret in place of the
	// placeholder. The rest of the value was then chosen by the sandbox.
	replacesPlaceholder bool
}

// Plan returns the headers that some credentials, which must all be in scope, add to a request. It does not modify
// the request.
//
// Fixed headers take precedence. Placeholders come next, because they show which credential the sandbox wants, and
// in which authentication scheme. Last come the headers that a credential adds to every request.
func Plan(credentials []*Credential, req *http.Request) []Injection {
	var injections []Injection
	var secrets []*Credential
	for _, credential := range credentials {
		if credential.Fixed == nil {
			secrets = append(secrets, credential)
			continue
		}
		// A fixed header may contain several secrets. Each gets an Injection, so that each use is audited.
		injections = append(injections, Injection{
			Credential:  credential,
			HeaderName:  credential.Header,
			HeaderValue: credential.Fixed.Value,
		})
	}

	for _, credential := range secrets {
		for _, name := range credential.placeholderHeaders() {
			value, replaced := credential.replacePlaceholder(req.Header.Get(name))
			if replaced && findInjection(injections, name) == nil {
				injections = append(injections, Injection{
					Credential:          credential,
					HeaderName:          name,
					HeaderValue:         value,
					replacesPlaceholder: true,
				})
			}
		}
	}

	for _, credential := range secrets {
		name, value := credential.defaultHeader(req)
		if name != "" && findInjection(injections, name) == nil {
			injections = append(injections, Injection{Credential: credential, HeaderName: name, HeaderValue: value})
		}
	}
	return injections
}

// findInjection returns the first injection into a header, or nil.
func findInjection(injections []Injection, headerName string) *Injection {
	for i := range injections {
		if injections[i].HeaderName == headerName {
			return &injections[i]
		}
	}
	return nil
}

// placeholderHeaders lists the headers in which the credential's placeholder is replaced.
func (c *Credential) placeholderHeaders() []string {
	if c.headerName() == "" {
		return authHeaders
	}
	return append(slices.Clip(authHeaders), c.headerName())
}

// replacePlaceholder puts the secret in place of the first placeholder in a header's value, and reports whether there
// was one. It also looks inside the base64 of Basic authentication.
func (c *Credential) replacePlaceholder(value string) (string, bool) {
	scheme, encoded, _ := strings.Cut(value, " ")
	if strings.EqualFold(scheme, "Basic") {
		login, err := base64.StdEncoding.DecodeString(strings.TrimSpace(encoded))
		if err == nil && strings.Contains(string(login), c.Placeholder) {
			return basicAuth(strings.Replace(string(login), c.Placeholder, c.Value, 1)), true
		}
	}
	return strings.Replace(value, c.Placeholder, c.Value, 1), strings.Contains(value, c.Placeholder)
}

// defaultHeader returns the header that the credential adds without a placeholder. The name is "" if there is none.
func (c *Credential) defaultHeader(req *http.Request) (name, value string) {
	name, format, hasFormat := strings.Cut(c.Header, ": ")
	if hasFormat {
		return name, strings.ReplaceAll(format, secretMarker, c.Value)
	}

	maySetAuthorization := name == authorization || (name == "" && req.Header.Get(authorization) == "")
	if maySetAuthorization && gitPath.MatchString(req.URL.Path) {
		return authorization, c.gitAuthorization()
	}
	if name == authorization && !strings.Contains(c.Value, " ") {
		return name, "Bearer " + c.Value
	}
	return name, c.Value
}

// gitAuthorization returns the Authorization value for Git. The secret may be USER:PASSWORD, a complete value such as
// "Bearer TOKEN", or a bare token, which Git hosts accept as the password of any user.
func (c *Credential) gitAuthorization() string {
	switch {
	case strings.Contains(c.Value, ":"):
		return basicAuth(c.Value)
	case strings.Contains(c.Value, " "):
		return c.Value
	}
	return basicAuth("x-access-token:" + c.Value)
}

func basicAuth(login string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(login))
}
