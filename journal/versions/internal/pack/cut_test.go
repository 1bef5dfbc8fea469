package pack

import (
	"testing"

	"guardfs/policy"
)

func TestChangedPageOfADatabaseCostsOnePage(t *testing.T) {
	f := newFixture(t)
	const pages, changes = 200, 20
	file := f.noise(pages*page + 1024)
	copy(file, policy.SQLiteSignature)
	clear(file[50*page : 53*page])
	f.pack(file)
	for i, store := range []func(){func() { f.add(file) }, func() { f.add(file) }, func() { f.pack(file) }} {
		before := f.size()
		for change := range changes {
			copy(file[(10*change+i)*page+100:], f.noise(page-200))
		}
		if store(); f.size()-before > (changes+2)*page {
			t.Errorf("in round %d, %d pages took %d bytes", i, changes, f.size()-before)
		}
	}
	f.expectExact()
}
