package docker

import (
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/semaphore"
)

func TestATurnWaitsForAnotherButNotForLong(t *testing.T) {
	for _, test := range []struct {
		name                    string
		firstAlone, secondAlone bool
		held, wait              time.Duration
		inTurn                  bool
	}{
		{name: "neither keeps its address", held: time.Second, inTurn: true},
		{name: "the first does", firstAlone: true, held: time.Second, wait: time.Second, inTurn: true},
		{name: "the second does", secondAlone: true, held: time.Second, wait: time.Second, inTurn: true},
		{name: "the first is slow", firstAlone: true, secondAlone: true, held: 10 * time.Second, wait: 2 * time.Second},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				d := &Driver{link: new(link), turns: semaphore.NewWeighted(everyone)}
				endFirst, _ := d.TakeTurn(t.Context(), test.firstAlone)
				time.AfterFunc(test.held, endFirst)
				began := time.Now()
				end, inTurn := d.TakeTurn(t.Context(), test.secondAlone)
				if waited := time.Since(began); waited != test.wait || inTurn != test.inTurn {
					t.Errorf("waited %s, in turn: %t; want %s, %t", waited, inTurn, test.wait, test.inTurn)
				}
				end()
				if _, inTurn := d.TakeTurn(t.Context(), true); inTurn != test.inTurn {
					t.Errorf("the third is in turn: %t, want %t", inTurn, test.inTurn)
				}
			})
		})
	}
}
