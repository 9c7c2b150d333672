package main

import (
	"context"
	"strings"
	"time"
)

type completion struct {
	Prompt    string `json:"prompt"`
	MaxTokens int64  `json:"max_tokens"`
}

// A model emits its answer piece by piece, and returns the tokens of the prompt and the answer together.
type model func(ctx context.Context, c completion, emit func(text string)) (tokens int64, err error)

// parrot stands in for your provider's client. It says the prompt back, at a token a word.
func parrot(ctx context.Context, c completion, emit func(text string)) (int64, error) {
	prompt := strings.Fields(c.Prompt)
	answer := prompt[:min(int64(len(prompt)), c.MaxTokens)]
	for _, word := range answer {
		select {
		case <-ctx.Done():
			return 0, ctx.Err()
		case <-time.After(50 * time.Millisecond):
			emit(word)
		}
	}
	return int64(len(prompt) + len(answer)), nil
}
