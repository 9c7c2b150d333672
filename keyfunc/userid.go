package keyfunc

import (
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
)

// formatID reports false if value is no ID.
func formatID(value any) (string, bool) {
	if id, ok := value.(string); ok {
		return id, true
	}
	v := reflect.Indirect(reflect.ValueOf(value))
	switch {
	case !v.IsValid():
		return "", true
	case v.Type() == reflect.TypeFor[json.Number]():
		return formatNumber(v.String())
	// Strings and numbers go by their value: their String method may redact or round.
	case v.Kind() == reflect.String:
		return v.String(), true
	case v.CanInt():
		return strconv.FormatInt(v.Int(), 10), true
	case v.CanUint():
		return strconv.FormatUint(v.Uint(), 10), true
	case v.Kind() == reflect.Float32:
		return formatFloat(v.Float(), inexactFloat32)
	case v.Kind() == reflect.Float64:
		return formatFloat(v.Float(), inexactFloat64)
	}
	held, valid, nullable := unwrapNullable(v)
	if nullable && !valid {
		return "", true
	}
	if id, ok := value.(fmt.Stringer); ok && shapedLikeID(v.Type()) {
		return id.String(), true
	}
	// Only a database's type counts: a record such as {Token, Valid} has the same shape.
	if column, ok := value.(driver.Valuer); ok && nullable {
		return formatColumn(column, held)
	}
	return "", false
}

// From these values on, neighbouring integers round to one float, and two users would share a key.
const (
	inexactFloat32 = 1 << 24
	inexactFloat64 = 1 << 53
)

func formatFloat(f, inexact float64) (string, bool) {
	if f != math.Trunc(f) || math.Abs(f) >= inexact {
		return "", false
	}
	return strconv.FormatInt(int64(f), 10), true
}

// formatNumber reads a JSON number. Plain digits are exact at any length.
func formatNumber(text string) (string, bool) {
	if !strings.ContainsFunc(strings.TrimPrefix(text, "-"), func(c rune) bool { return c < '0' || c > '9' }) {
		return text, true
	}
	f, err := strconv.ParseFloat(text, 64)
	id, ok := formatFloat(f, inexactFloat64)
	// The digits differ if ParseFloat rounded a small fraction away.
	mantissa, _, _ := strings.Cut(strings.ToLower(text), "e")
	digits := strings.Replace(mantissa, ".", "", 1)
	if err != nil || !ok || strings.Trim(digits, "-0") != strings.Trim(id, "-0") {
		return "", false
	}
	return id, true
}

// unwrapNullable reads a struct of the form {value, Valid}, or one that only embeds such a struct.
func unwrapNullable(v reflect.Value) (held reflect.Value, valid, ok bool) {
	switch {
	case v.Kind() != reflect.Struct:
	case v.NumField() == 1 && v.Field(0).Kind() == reflect.Struct && v.Type().Field(0).Anonymous:
		return unwrapNullable(v.Field(0))
	case v.NumField() == 2 && v.Field(1).Kind() == reflect.Bool && v.Type().Field(1).Name == "Valid":
		return v.Field(0), v.Field(1).Bool(), v.Field(0).CanInterface()
	}
	return reflect.Value{}, false, false
}

func formatColumn(column driver.Valuer, held reflect.Value) (string, bool) {
	if id, ok := formatID(held.Interface()); ok || held.Kind() != reflect.Array {
		return id, ok
	}
	// A UUID that is held as bare bytes has its text only in the value for the database.
	value, err := column.Value()
	if id, ok := value.(string); ok && err == nil {
		return id, true
	}
	return "", false
}

// shapedLikeID accepts a byte array, a struct around one value, and the nullable form {bytes, valid}.
// A record's String method is no ID: it may print a name that two users share, or a token.
func shapedLikeID(t reflect.Type) bool {
	isBytes := func(t reflect.Type) bool { return t.Kind() == reflect.Array && t.Elem().Kind() == reflect.Uint8 }
	if t.Kind() != reflect.Struct {
		return isBytes(t)
	}
	switch t.NumField() {
	case 1:
		inner := t.Field(0).Type
		zero := reflect.Zero(inner)
		return inner.Kind() == reflect.String || zero.CanInt() || zero.CanUint() || shapedLikeID(inner)
	case 2:
		return isBytes(t.Field(0).Type) && t.Field(1).Type.Kind() == reflect.Bool
	default:
		return false
	}
}
