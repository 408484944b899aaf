package e2b

// mapSlice converts each element of a slice. The result is never nil, because E2B's Python client fails on null in
// place of an array.
func mapSlice[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

// orEmpty returns a map that is encoded as {} instead of null.
func orEmpty(m map[string]string) map[string]string {
	if m == nil {
		return map[string]string{}
	}
	return m
}

// orNull returns a value that is encoded as null if the text is empty.
func orNull(text string) any {
	if text == "" {
		return nil
	}
	return text
}

// isFalse reports whether an optional field, whose default is true, has been set to false.
func isFalse(flag *bool) bool { return flag != nil && !*flag }
