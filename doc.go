// Package headgate is rate limits and API quotas for Go web services, shared through Redis.
//
// This package exports nothing. A request goes one way, from an adapter through gate to core:
//
//   - [github.com/headgate/headgate/nethttp], [github.com/headgate/headgate/ginmw],
//     [github.com/headgate/headgate/echomw] and [github.com/headgate/headgate/fibermw] attach rules to a
//     router, a group or a route.
//   - [github.com/headgate/headgate/gate] holds the rules, and turns a decision into a response.
//   - [github.com/headgate/headgate/keyfunc] says who is calling.
//   - [github.com/headgate/headgate/core] counts, in Redis or in the process. It also works without HTTP.
//
// [github.com/headgate/headgate/rulesfile] takes rules from a file that can change while a service runs.
package headgate
