package provider

import (
	"fmt"
	"regexp"
	"strings"
)

// A field's name is the path of normalized keys that leads to it, joined by dots. Arrays add nothing to the name, so
// the type of each of a request's tools is "tools.type".

// envelopePrefix matches the objects in which batch APIs and some proxies wrap a request.
var envelopePrefix = regexp.MustCompile(
	`^((batch|inputconfig|requests?|params|generatecontentrequest|extrabody)\.)+`)

// toolListPrefix matches where tools are declared. OpenAI also accepts tools as an input item, and in a namespace.
const toolListPrefix = `^(input\.)?(tools\.)+`

var (
	// webSwitchFields turn on a web tool merely by being present.
	webSwitchFields = regexp.MustCompile(toolListPrefix +
		`(googlesearch(retrieval)?|urlcontext|googlemaps|(enterprise)?websearch|` +
		`(parallelai|exaai)search|retrieval\.externalapi|(environment|container)\.networkpolicy\.alloweddomains)$|` +
		`^(websearchoptions|searchparameters|enablesearch)$|^(tools\.)?mcpservers\.\w+$`)
	// toolNameFields hold the name of a tool.
	toolNameFields = regexp.MustCompile(toolListPrefix + `type$|^plugins\.id$`)
	// webToolNames match the tools that run at the provider and can access the web. Anthropic's names end in a date.
	webToolNames = regexp.MustCompile(`^(openrouter:)?(web$|web_?search|web_?fetch|web_extractor|mcp|url_context|` +
		`google_search|google_maps|x_search|live_search|browser_search|visit_website|builtin_function)`)
	// searchModelNames match the models that search the web, whatever tools the request has.
	searchModelNames = regexp.MustCompile(`:online|-search-(preview|api)|deep-research|` +
		`^(perplexity/)?sonar|^groq/compound`)
	// mediaFields hold a prompt's images, documents and other media, either inline or as a URL.
	mediaFields = regexp.MustCompile(`^(` +
		`(messages\.content|system|inputs?|items|prompt\.variables\.[^.]+|images|mask|document)` +
		`(\.(content|output|source))*` +
		`\.(source\.url|(image|video|audio|document|file)url(\.url)?|file\.(filedata|fileurl)|uri)|` +
		`(contents?|systeminstruction)\.parts(\.functionresponse\.parts)?\.filedata\.fileuri)$`)
	// inlineMedia matches inline data, and references to files that the provider already has.
	inlineMedia = regexp.MustCompile(`^(?i:data:)|^gs://|` +
		`^https://generativelanguage\.googleapis\.com/v1\w*/files/[\w-]+$|` +
		`^(/9j/)?([\w+-][\w+/=\r\n-]*)?$`)
)

// maxFieldDepth exceeds the depth of every field above. Anything deeper is a schema or a tool's arguments.
const maxFieldDepth = 12

func fieldName(keys []string) string {
	return envelopePrefix.ReplaceAllString(strings.Join(keys, "."), "")
}

var keyNormalizer = strings.NewReplacer("_", "", ".", " ")

// normalizeKey converts a key to lower case without underscores, because Google accepts both camelCase and snake_case.
// It also replaces dots, so that one key cannot look like two.
func normalizeKey(key string) string { return keyNormalizer.Replace(strings.ToLower(key)) }

// userDataKeys are the keys whose values belong to the user's own tools. Field names mean nothing inside them.
var userDataKeys = map[string]bool{
	"inputschema": true, "parameters": true, "functiondeclarations": true,
	"args": true, "schema": true, "metadata": true,
}

// conversationKeys are the most common keys in a request. No check applies to them, so they skip the expressions.
var conversationKeys = map[string]bool{"text": true, "role": true, "content": true, "name": true, "description": true}

// checkField checks a field that is neither null nor false. value is the beginning of a string, and otherwise "".
func checkField(keys []string, value string) error {
	if len(keys) == 0 || len(keys) > maxFieldDepth || conversationKeys[keys[len(keys)-1]] {
		return nil
	}

	name := fieldName(keys)
	lower := strings.ToLower(strings.TrimSpace(value))
	switch {
	case webSwitchFields.MatchString(name):
		return &WebAccessError{fmt.Sprintf("its field %.80q has the provider reach the web", name)}
	case toolNameFields.MatchString(name) && webToolNames.MatchString(lower):
		return &WebAccessError{fmt.Sprintf("it turns on the provider's own tool %q", webToolNames.FindString(lower))}
	case (name == "model" || name == "models") && searchModelNames.MatchString(lower):
		return &WebAccessError{"it names a model that searches the web"}
	case mediaFields.MatchString(name) && !inlineMedia.MatchString(value):
		return &WebAccessError{fmt.Sprintf("its field %.80q has a URL for the provider to fetch", name)}
	}
	return nil
}
