//go:build soak

package core_test

// fullScale is on, so the TestCalm tests run at the figures written in them.
const fullScale = true
