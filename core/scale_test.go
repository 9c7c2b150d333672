//go:build !soak

package core_test

// fullScale is off, so the TestCalm tests run slowed down. See scaled.
const fullScale = false
