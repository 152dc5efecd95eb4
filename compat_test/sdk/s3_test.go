package sdk

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"

	"github.com/silkpool/silkpool"
)

func newS3(transport http.RoundTripper, cfg aws.Config) *s3.Client {
	return s3.NewFromConfig(cfg, func(o *s3.Options) {
		o.HTTPClient = &http.Client{Transport: transport, CheckRedirect: awsRedirects}
	})
}

// awsRedirects follows only redirects that keep the method, and shows the session
// token to no other host.
func awsRedirects(next *http.Request, via []*http.Request) error {
	if status := next.Response.StatusCode; status != 307 && status != 308 || len(via) >= 10 {
		return http.ErrUseLastResponse
	}
	if next.URL.Host != via[0].URL.Host {
		next.Header.Del("X-Amz-Security-Token")
	}
	return nil
}

func newStrictS3(transport http.RoundTripper, cfg aws.Config) *s3.Client {
	return s3.NewFromConfig(cfg, func(o *s3.Options) {
		o.HTTPClient = &http.Client{Transport: transport, CheckRedirect: noRedirects}
		o.Retryer = aws.NopRetryer{}
	})
}

const bucket = "bucket"

var s3SDK = sdk{
	name: "s3",
	ordinary: func(_ *testing.T, transport http.RoundTripper, url string) call {
		return putObject(newS3(transport, awsConfig(url)))
	},
	strict: func(_ *testing.T, transport http.RoundTripper, url string) call {
		cfg := awsConfig(url)
		cfg.RetryMaxAttempts = 5 // as AWS_MAX_ATTEMPTS sets it; strict wiring must still win
		return putObject(newStrictS3(transport, cfg))
	},
	answer: answerWith(""),
}

// awsConfig is made by hand, since LoadDefaultConfig would read the developer's
// files and might ask a metadata service. It keeps the SDK's retries, without the pauses.
func awsConfig(url string) aws.Config {
	noPause := retry.BackoffDelayerFunc(func(int, error) (time.Duration, error) { return 0, nil })
	return aws.Config{
		Region:       "us-east-1",
		BaseEndpoint: aws.String(url), // an IP address, so the bucket goes in the path
		Credentials:  credentials.NewStaticCredentialsProvider("id", "secret", "token"),
		Retryer: func() aws.Retryer {
			return retry.NewStandard(func(o *retry.StandardOptions) { o.Backoff = noPause })
		},
	}
}

func fakeS3(t *testing.T) http.Handler {
	store := s3mem.New()
	if err := store.CreateBucket(bucket); err != nil {
		t.Fatal(err)
	}
	return gofakes3.New(store).Server()
}

func putObject(client *s3.Client) call { return putText(client, "text") }

func putText(client *s3.Client, text string) call {
	return func(ctx context.Context) error {
		_, err := client.PutObject(ctx, &s3.PutObjectInput{
			Bucket: aws.String(bucket), Key: aws.String("key"), Body: strings.NewReader(text),
		})
		return err
	}
}

func getText(t *testing.T, client *s3.Client) string {
	t.Helper()
	object, err := client.GetObject(t.Context(), &s3.GetObjectInput{Bucket: aws.String(bucket), Key: aws.String("key")})
	if err != nil {
		t.Fatal(err)
	}
	defer object.Body.Close()
	text, err := io.ReadAll(object.Body)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestS3ReturnsWhatWasPut(t *testing.T) {
	client := newS3(newPool(t, silkpool.Config{}), awsConfig(serve(t, fakeS3(t))))
	for _, size := range []int{0, 10, 3 << 20} { // the largest waits for 100 Continue
		text := strings.Repeat("x", size)
		if err := putText(client, text)(t.Context()); err != nil {
			t.Fatal(err)
		}
		if got := getText(t, client); got != text {
			t.Errorf("put %d bytes and got %d", size, len(got))
		}
	}
}

func TestAPlainClientLosesAnS3PutThatMeets301(t *testing.T) {
	pool := newPool(t, silkpool.Config{})
	store := fakeS3(t)
	direct := newS3(pool, awsConfig(serve(t, store)))
	if err := putText(direct, "old")(t.Context()); err != nil {
		t.Fatal(err)
	}
	moved := awsConfig(serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPut {
			redirect(301)(w, r)
			return
		}
		store.ServeHTTP(w, r)
	})))

	plain := s3.NewFromConfig(moved, func(o *s3.Options) { o.HTTPClient = &http.Client{Transport: pool} })
	if err := putText(plain, "new")(t.Context()); err != nil || getText(t, direct) != "old" {
		t.Errorf("a plain client: error %v with %q stored, want a false success", err, getText(t, direct))
	}
	if err := putText(newS3(pool, moved), "new")(t.Context()); err == nil {
		t.Error("awsRedirects: the lost PUT was reported as a success")
	}
}

func TestS3Follows307ButKeepsTheTokenFromAnotherHost(t *testing.T) {
	other := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		io.WriteString(w, "other host, token: "+r.Header.Get("X-Amz-Security-Token"))
	}))
	first := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Amz-Security-Token") != "token" {
			t.Error("the first host got no token")
		}
		http.Redirect(w, r, other, http.StatusTemporaryRedirect)
	}))
	if got := getText(t, newS3(newPool(t, silkpool.Config{}), awsConfig(first))); got != "other host, token: " {
		t.Errorf("got %q", got)
	}
}

func TestNotSentIsFalseWhenTheSDKFailsBeforeAnyRoundTrip(t *testing.T) {
	transport := &spy{next: newPool(t, silkpool.Config{})}
	client := newStrictS3(transport, awsConfig(serve(t, s3SDK.answer)))
	ctx, receipt := silkpool.WithReceipt(t.Context())
	_, err := client.PutObject(ctx, &s3.PutObjectInput{Bucket: aws.String(bucket)}) // has no Key
	if n := transport.attempts.Load(); err == nil || n != 0 || receipt.NotSent() {
		t.Errorf("%d attempts, NotSent %t, error %v", n, receipt.NotSent(), err)
	}
}
