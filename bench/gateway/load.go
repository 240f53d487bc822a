package gateway

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

const chatPath = "/v1/chat/completions"

// prompt is 10 KiB of text, with the line ends and quotes that JSON has to escape.
var prompt = strings.Repeat("Order 17 says \"two lamps\", and its parcel left Lyon on Monday.\n", 163)

// load is some clients, each of which sends its next request as soon as it has read an answer.
type load struct {
	Streamed bool `json:"streamed"`
	Clients  int  `json:"clients"`
}

func (l load) String() string {
	if l.Streamed {
		return fmt.Sprintf("streamed, %d at once", l.Clients)
	}
	return fmt.Sprintf("not streamed, %d at once", l.Clients)
}

// sample is one proxy's turn under a load.
type sample struct {
	// median is the time until the last byte of an answer.
	median    time.Duration
	perSecond float64
	// cpu is the processor time that the proxy spent on one request.
	cpu time.Duration
}

// round holds a sample of each proxy, by its name.
type round map[string]sample

func (l load) apply(ctx context.Context, provider *provider, p *proxy, slice time.Duration) (sample, error) {
	transport := &http.Transport{MaxIdleConnsPerHost: l.Clients}
	defer transport.CloseIdleConnections()
	client := &http.Client{Transport: transport, Timeout: time.Minute}
	body := fmt.Sprintf(`{"model":"scripted","stream":%t,"messages":[{"role":"user","content":%q}]}`, l.Streamed, prompt)

	times := make([][]time.Duration, l.Clients)
	asked, spent, began := provider.requests.Load(), p.cpuTime(), time.Now()
	group, ctx := errgroup.WithContext(ctx)
	for i := range times {
		group.Go(func() error {
			var answer bytes.Buffer
			for len(times[i]) == 0 || time.Since(began) < slice {
				sent := time.Now()
				if err := send(ctx, client, p.nextURL(), body, &answer); err != nil {
					return err
				}
				times[i] = append(times[i], time.Since(sent))
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return sample{}, err
	}
	took, all := time.Since(began), slices.Concat(times...)
	if asked = provider.requests.Load() - asked; asked != int64(len(all)) {
		return sample{}, fmt.Errorf("the provider got %d requests for %d answers", asked, len(all))
	}
	return sample{median: median(all), perSecond: float64(len(all)) / took.Seconds(), cpu: (p.awaitIdle() - spent) / time.Duration(len(all))}, nil
}

func send(ctx context.Context, client *http.Client, url, body string, answer *bytes.Buffer) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Authorization", "Bearer "+apiKey)
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	answer.Reset()
	if _, err := answer.ReadFrom(resp.Body); err != nil {
		return err
	}
	if resp.StatusCode != http.StatusOK || !bytes.Contains(answer.Bytes(), []byte(lastWord)) {
		return fmt.Errorf("the reply is not the provider's answer: %s, %.300q", resp.Status, answer)
	}
	return nil
}
