package restore

// completeAltered has a file come back whole where a step changed only its
// attributes, and there is no file to give them to: it is gone, or a copy is wanted.
func (f *finder) completeAltered(losses []loss) (complete []loss, err error) {
	for _, l := range losses {
		change := l.file.Oldest()
		if !l.attrsOnly() || change == nil || f.inPlace && !f.isAbsent(l.path) {
			complete = append(complete, l)
			continue
		}
		held, err := f.heldBefore(change, change.Path)
		switch {
		case err != nil:
			return nil, err
		case held.Problem != "":
			f.gaps = append(f.gaps, gap(l.path, "step %d changed only its attributes, and %s", l.step, held.Problem))
		case held.File != nil:
			held.File.Was.Xattrs = l.file.Was.Xattrs
			complete = append(complete, loss{path: l.path, file: held.File, step: l.step})
		}
	}
	return complete, nil
}
