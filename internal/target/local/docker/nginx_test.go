package docker

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestAReloadIsJudgedByAListingFromAfterItsDeadline(t *testing.T) {
	for _, test := range []struct {
		name        string
		reload, lag time.Duration
		refused     bool
	}{
		{name: "a quick engine", reload: time.Second},
		{name: "a listing outlasts the deadline", reload: time.Second, lag: 6 * time.Second},
		{name: "the workers stay", reload: time.Hour, lag: time.Second, refused: true},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				began := time.Now()
				err := awaitSuccessors(t.Context(), []string{"7"}, func() ([]string, error) {
					defer time.Sleep(test.lag)
					if time.Since(began) < test.reload {
						return []string{"7"}, nil
					}
					return []string{"8"}, nil
				})
				if (err != nil) != test.refused {
					t.Errorf("got %v after %s", err, time.Since(began))
				}
			})
		})
	}
}
