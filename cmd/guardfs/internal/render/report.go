package render

// A Report writes the answer of one verb.
type Report struct {
	*Output
	Place
	Verb string
	// AsJSON and Unfold are the flags --json and --all.
	AsJSON, Unfold bool
	// Notify writes a line to standard error.
	Notify func(string)
}

// Remark keeps the two streams in order.
func (r Report) Remark(message string) {
	_ = r.Flush() // the next write, or main, reports a failure
	r.Notify(message)
}
