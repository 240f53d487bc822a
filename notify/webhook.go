package notify

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/httpx"
)

const (
	// postTimeout bounds one attempt.
	postTimeout = 15 * time.Second
	// maxReply is how much of the webhook's answer is read.
	maxReply = 4 << 10
)

// webhook makes single attempts.
type webhook struct {
	url    string
	key    []byte
	client *http.Client
}

func newWebhook(config Config) *webhook {
	key, _ := config.key() // It has been validated.
	return &webhook{config.URL, key, httpx.Client(config.HTTPClient)}
}

// post returns nil if the webhook took the message. A failure's Message holds
// neither the URL nor the reply, which may repeat the URL.
func (w *webhook) post(ctx context.Context, id string, body []byte) *failure.Error {
	ctx, cancel := context.WithTimeout(ctx, postTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, w.url, bytes.NewReader(body))
	if err != nil {
		return &failure.Error{Class: failure.Permanent, Message: "the webhook's URL is not valid"}
	}
	timestamp := strconv.FormatInt(time.Now().Unix(), 10)
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Webhook-Id", id)
	req.Header.Set("Webhook-Timestamp", timestamp)
	if w.key != nil {
		req.Header.Set("Webhook-Signature", sign(w.key, id, timestamp, body))
	}

	resp, err := w.client.Do(req)
	switch {
	case err != nil && ctx.Err() != nil:
		return &failure.Error{Class: failure.Transient, Message: "the webhook did not answer in time"}
	case err != nil:
		return failure.FromError(err)
	}
	defer resp.Body.Close()
	status := fmt.Sprintf("the webhook answered HTTP %d", resp.StatusCode)
	switch {
	case resp.StatusCode/100 == 2:
		return nil
	case resp.StatusCode < http.StatusBadRequest:
		return &failure.Error{Class: failure.Permanent, Message: status + ", and redirects are not followed; set its final URL"}
	}
	reply, _ := io.ReadAll(io.LimitReader(resp.Body, maxReply)) // The status is enough.
	refusal := failure.Classify(failure.Response{From: failure.Tool, Status: resp.StatusCode, Header: resp.Header, Body: reply})
	if refusal.Message = status; resp.StatusCode/100 == 4 && refusal.Class != failure.RateLimited {
		refusal.Message += "; check its URL, secret and format"
	}
	return refusal
}

// sign returns a message's signature by the scheme v1 of Standard Webhooks.
func sign(key []byte, id, timestamp string, body []byte) string {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(id + "." + timestamp + "."))
	mac.Write(body)
	return "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
}
