package server

import (
	"encoding/json"
	"hash/crc32"
	"slices"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/engine/draft"
)

// This file sends the text of answers as it is written. Once a step has had a text event, its
// pieces since the last reset add up to its answer, on however many connections they come.

type textEvent struct {
	Step string `json:"step"`
	Text string `json:"text,omitempty"`
}

// textOf returns what the client has of a step's text, or nil if it has been sent none.
func (s *stream) textOf(step string) *sentText {
	if i := slices.IndexFunc(s.at.texts, func(t sentText) bool { return t.step == step }); i >= 0 {
		return &s.at.texts[i]
	}
	return nil
}

// onlyGrown reports whether no draft has begun or ended since the last were sent, so that the journal can wait.
func (s *stream) onlyGrown(drafts []draft.Draft) bool {
	open := 0
	for _, t := range s.at.texts {
		open += min(t.length, 1)
	}
	return open == len(drafts) && !slices.ContainsFunc(drafts, func(d draft.Draft) bool {
		sent := s.textOf(d.Step)
		return sent == nil || sent.serial != d.Serial
	})
}

// sendDrafts withdraws the text whose draft has gone, and sends what is new in the drafts.
func (s *stream) sendDrafts(drafts []draft.Draft) {
	for i := range s.at.texts {
		if sent := &s.at.texts[i]; !slices.ContainsFunc(drafts, func(d draft.Draft) bool { return d.Step == sent.step }) {
			s.reset(sent)
		}
	}
	for _, d := range drafts {
		sent := s.textOf(d.Step)
		switch {
		case s.answered[d.Step]:
			continue
		case sent == nil:
			if len(s.at.texts) == maxTexts { // These are of steps that have failed and not been tried again.
				s.at.texts = slices.DeleteFunc(s.at.texts, func(t sentText) bool { return t.length == 0 })
			}
			s.at.texts = append(s.at.texts, sentText{step: d.Step})
			sent = s.textOf(d.Step)
		case sent.serial != d.Serial && (sent.serial != 0 || !sent.begins(d.Text)):
			s.reset(sent)
		}
		sent.serial = d.Serial
		s.extend(sent, d.Text)
	}
}

// finishText sends the rest of an answer that has been committed, if the client has had any of its text.
func (s *stream) finishText(answer *belay.Step) {
	sent := s.textOf(answer.ID)
	if sent == nil {
		return
	}
	if !sent.begins(answer.Text) {
		s.reset(sent)
	}
	s.extend(sent, answer.Text)
	s.at.texts = slices.DeleteFunc(s.at.texts, func(t sentText) bool { return t.step == answer.ID })
}

func (s *stream) extend(sent *sentText, text string) {
	if piece := text[sent.length:]; piece != "" {
		sent.length, sent.sum = len(text), crc32.Update(sent.sum, crc32.IEEETable, []byte(piece))
		s.sendText("text", textEvent{sent.step, piece})
	}
}

func (s *stream) reset(sent *sentText) {
	had := sent.length > 0
	if *sent = (sentText{step: sent.step}); had {
		s.sendText("reset", textEvent{Step: sent.step})
	}
}

func (s *stream) sendText(kind string, e textEvent) {
	data, _ := json.Marshal(e) // It holds only text.
	s.send(kind, data)
}
