package pool_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/silkpool/silkpool/pool"
)

// At most two log files are open at once, however many are written to.
func Example() {
	dir, err := os.MkdirTemp("", "logs")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	files, err := pool.New(pool.Config[string, *os.File]{
		MaxTotal: 2, MaxPerOrigin: 1, MaxIdle: 2,
		Close: func(f *os.File, why pool.Reason) error {
			fmt.Printf("closing %s: %s\n", filepath.Base(f.Name()), why)
			return f.Close()
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer files.Close()

	for _, name := range []string{"access.log", "error.log", "access.log", "audit.log"} {
		open := func(context.Context) (*os.File, error) {
			return os.OpenFile(filepath.Join(dir, name), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
		}
		reused, err := files.Do(context.Background(), name, open, func(f *os.File) error {
			_, err := f.WriteString("a line\n")
			return err
		})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("wrote to %s, reused: %v\n", name, reused)
	}
	files.Prune(1) // keep only the file that was used last
	// Output:
	// wrote to access.log, reused: false
	// wrote to error.log, reused: false
	// wrote to access.log, reused: true
	// closing error.log: evicted
	// wrote to audit.log, reused: false
	// closing access.log: pruned
	// closing audit.log: pool_closed
}
