package provider

import (
	"fmt"
	"regexp"
	"strings"
)

// A field is named by the keys that lead to it, in lower case and without underscores, as Google takes either
// spelling. Arrays add nothing to the name: the type of each of a request's tools is "tools.type".

// envelope is what batches and some gateways put around a request.
var envelope = regexp.MustCompile(`^((batch|inputconfig|requests?|params|generatecontentrequest|extrabody)\.)+`)

// toolList is where tools are declared. OpenAI also takes them as an item of the input, and within a namespace.
const toolList = `^(input\.)?(tools\.)+`

var (
	// switches turn a tool on by being there.
	switches = regexp.MustCompile(toolList + `(googlesearch(retrieval)?|urlcontext|googlemaps|(enterprise)?websearch|` +
		`(parallelai|exaai)search|retrieval\.externalapi|(environment|container)\.networkpolicy\.alloweddomains)$|` +
		`^(websearchoptions|searchparameters|enablesearch)$|^(tools\.)?mcpservers\.\w+$`)
	toolNames = regexp.MustCompile(toolList + `type$|^plugins\.id$`)
	// webTools are those that run at the provider and can reach out. Anthropic's have a date after the name.
	webTools = regexp.MustCompile(`^(openrouter:)?(web$|web_?search|web_?fetch|web_extractor|mcp|url_context|` +
		`google_search|google_maps|x_search|live_search|browser_search|visit_website|builtin_function)`)
	// searchModels search the web whatever the request's tools are.
	searchModels = regexp.MustCompile(`:online|-search-(preview|api)|deep-research|^(perplexity/)?sonar|^groq/compound`)
	// sources are where a prompt has an image, a document or other media, either inline or as a URL.
	sources = regexp.MustCompile(`^(` +
		`(messages\.content|system|inputs?|items|prompt\.variables\.[^.]+|images|mask|document)` +
		`(\.(content|output|source))*` +
		`\.(source\.url|(image|video|audio|document|file)url(\.url)?|file\.(filedata|fileurl)|uri)|` +
		`(contents?|systeminstruction)\.parts(\.functionresponse\.parts)?\.filedata\.fileuri)$`)
	// inline is data, or a file that the provider already has.
	inline = regexp.MustCompile(`^(?i:data:)|^gs://|^https://generativelanguage\.googleapis\.com/v1\w*/files/[\w-]+$|` +
		`^(/9j/)?([\w+-][\w+/=\r\n-]*)?$`)
)

// maxDepth is deeper than any field above. What lies below is a schema or a tool's arguments.
const maxDepth = 12

func fieldName(keys []string) string {
	return envelope.ReplaceAllString(strings.Join(keys, "."), "")
}

var keyCleaner = strings.NewReplacer("_", "", ".", " ")

func normalKey(key string) string { return keyCleaner.Replace(strings.ToLower(key)) }

// ownData are the keys under which all belongs to the user's own tools, whatever it is called.
var ownData = map[string]bool{
	"inputschema": true, "parameters": true, "functiondeclarations": true,
	"args": true, "schema": true, "metadata": true,
}

// uneventful are the commonest keys in a conversation. No rule is about their values.
var uneventful = map[string]bool{"text": true, "role": true, "content": true, "name": true, "description": true}

// checkField judges a field that is not null or false. text is the start of its value, if that is a string.
func checkField(keys []string, text string) error {
	if len(keys) == 0 || len(keys) > maxDepth || uneventful[keys[len(keys)-1]] {
		return nil
	}
	name := fieldName(keys)
	lower := strings.ToLower(strings.TrimSpace(text))
	switch {
	case switches.MatchString(name):
		return &Reach{fmt.Sprintf("its field %.80q has the provider reach the web", name)}
	case toolNames.MatchString(name) && webTools.MatchString(lower):
		return &Reach{fmt.Sprintf("it turns on the provider's own tool %q", webTools.FindString(lower))}
	case (name == "model" || name == "models") && searchModels.MatchString(lower):
		return &Reach{"it names a model that searches the web"}
	case sources.MatchString(name) && !inline.MatchString(text):
		return &Reach{fmt.Sprintf("its field %.80q has a URL for the provider to fetch", name)}
	}
	return nil
}
