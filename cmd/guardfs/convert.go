package main

// convert maps a list, and gives [] and not null for an empty one.
func convert[From, To any](list []From, each func(From) To) []To {
	converted := make([]To, len(list))
	for i, element := range list {
		converted[i] = each(element)
	}
	return converted
}
