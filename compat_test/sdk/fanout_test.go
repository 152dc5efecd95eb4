package sdk

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/feature/s3/transfermanager"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/internal/test/wait"
)

// configForUploads has room for that many uploads at once, of five parts each.
func configForUploads(uploads int) silkpool.Config {
	return silkpool.Config{MaxPerOrigin: 5 * uploads}
}

func TestTwoDefaultUploadsNeedTenConnections(t *testing.T) {
	if err := uploadTwoFiles(t, silkpool.Config{}); !errors.Is(err, silkpool.ErrPoolFull) {
		t.Errorf("with the default limit: got %v, want ErrPoolFull", err)
	}
	if err := uploadTwoFiles(t, configForUploads(2)); err != nil {
		t.Errorf("with room for both: %v", err)
	}
}

// uploadTwoFiles stands for a slow link: the server takes no part until all ten
// are in flight, or the SDK has made its last attempt at one.
func uploadTwoFiles(t *testing.T, cfg silkpool.Config) error {
	const files, partsEach, partBytes = 2, 5, 8 << 20
	gate := make(chan struct{})
	open := sync.OnceFunc(func() { close(gate) })
	var parts atomic.Int64
	store := fakeS3(t)
	url := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("partNumber") {
			if parts.Add(1) == files*partsEach {
				open()
			}
			<-gate
		}
		store.ServeHTTP(w, r)
	}))
	defer open() // or a failed test would wait for its handlers
	transport := &spy{next: newPool(t, cfg), onError: func(req *http.Request) {
		if strings.Contains(req.Header.Get("Amz-Sdk-Request"), "attempt=3") {
			open()
		}
	}}

	uploader := transfermanager.New(newS3(transport, awsConfig(url)))
	content := make([]byte, partsEach*partBytes)
	errs := make([]error, files)
	var uploads sync.WaitGroup
	for i := range files {
		uploads.Go(func() {
			_, errs[i] = uploader.UploadObject(t.Context(), &transfermanager.UploadObjectInput{
				Bucket: aws.String(bucket), Key: aws.String(fmt.Sprint("file", i)), Body: bytes.NewReader(content),
			})
		})
	}
	wait.Group(t, &uploads)
	return errors.Join(errs...)
}
