package keyfunc

import (
	"fmt"
	"reflect"
)

// User keys by the ID that auth middleware stored under key; see [Request.Value]. Attach its rule after auth.
//
// An ID is a string, an integer, a UUID-like value with a String method, a named type of those, or a pointer to
// one. A float or a json.Number that is exactly an integer is that integer. A database's nullable type, such as
// sql.NullInt64, sql.Null[T] or pgtype.Text, is the ID that it holds.
//
// No value, a nil pointer, a NULL and "" are an unknown caller; 0 is an ID. Anything else, such as a whole user
// record, a fraction or a float64 of 2^53 or more, is an unknown caller too, and is logged once for each type.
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

func (r *Resolver) warnUserType(key any, t reflect.Type) {
	if _, warned := r.warnedUserTypes.LoadOrStore(t, true); !warned {
		r.logger.Warn("headgate: keyfunc.User found a value that is no ID, so these callers are counted by IP",
			"key", fmt.Sprintf("%#v", key), "type", t.String(),
			"fix", "store the ID as a string or an integer (a float must be whole and exact), or write a keyfunc.Func that picks it out")
	}
}
