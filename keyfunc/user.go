package keyfunc

import (
	"fmt"
	"reflect"
	"strconv"
)

// User keys by the ID that auth middleware stored under key; see [Request.Value]. Attach its rule after auth.
//
// An ID is a string, an integer, a UUID-like value with a String method, a named type of those, or a pointer to
// one. No value, a nil pointer and "" are an unknown caller; 0 is an ID. Any other type, such as a whole user
// record or a float64 from JSON, is an unknown caller too, and is logged once.
//
// It panics if key is nil or not comparable.
func User(key any) Func {
	if key == nil || !reflect.TypeOf(key).Comparable() {
		panic("headgate: keyfunc.User needs the comparable key under which auth stores the user's ID")
	}
	return func(r Request) string {
		value := r.Value(key)
		id, ok := formatID(value)
		if !ok {
			r.resolver.warnUserType(key, reflect.TypeOf(value))
		}
		return id
	}
}

// formatID reports false if value's type is not that of an ID.
func formatID(value any) (string, bool) {
	if id, ok := value.(string); ok {
		return id, true
	}
	v := reflect.Indirect(reflect.ValueOf(value))
	switch {
	case !v.IsValid():
		return "", true
	// Strings and numbers go by their value: their String method may redact or round.
	case v.Kind() == reflect.String:
		return v.String(), true
	case v.CanInt():
		return strconv.FormatInt(v.Int(), 10), true
	case v.CanUint():
		return strconv.FormatUint(v.Uint(), 10), true
	}
	if id, ok := value.(fmt.Stringer); ok && shapedLikeID(v.Type()) {
		return id.String(), true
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

func (r *Resolver) warnUserType(key any, t reflect.Type) {
	if _, warned := r.warnedUserTypes.LoadOrStore(t, true); !warned {
		r.logger.Warn("headgate: keyfunc.User found a value that is no ID, so these callers are counted by IP",
			"key", fmt.Sprintf("%#v", key), "type", t.String(),
			"fix", "store the ID as a string or an integer, or write a keyfunc.Func that picks it out")
	}
}
