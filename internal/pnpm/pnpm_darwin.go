package pnpm

// Variables finds no mount to call for any.
func Variables(string) map[string]string { return nil }
