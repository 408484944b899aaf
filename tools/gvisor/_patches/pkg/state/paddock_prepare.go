package state

// PrepareTypes describes every saved type in advance, which the first load would otherwise do as it meets them.
func PrepareTypes() {
	for _, t := range globalTypeDatabase {
		// A type that cannot be described fails again in the load that needs it.
		_ = safely(func() { typeInfoOf(t) })
	}
}
