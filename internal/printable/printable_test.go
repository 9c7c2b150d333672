package printable

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyWhatCannotBeShownIsEscaped(t *testing.T) {
	assert.Equal(t, `josé "a\b"`, Text(`josé "a\b"`))
	assert.Equal(t, `a\x1b[2J\n\u202e\x9b`, Text("a\x1b[2J\n\u202e\x9b"))
}
