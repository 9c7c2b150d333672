package core

import "github.com/headgate/headgate/core/internal/algo"

// recordRefusal adds op to the operator's record, if d refuses it for its limit.
func (l *Limiter) recordRefusal(op *algo.Op, d *Decision) {
	if l.refused != nil && op.Err == nil && (d.Reason == OverLimit || d.Reason == TooCostly) {
		l.refused.Add(l.local.Identify(op), op, d.RetryAfter)
	}
}

// recordRefusals is recordRefusal for the checks of a call that has stopped waiting.
func (l *Limiter) recordRefusals(checks []Check, results []Decision) {
	for i := range checks {
		if d := &results[i]; !d.Allowed && !d.ResetAt.IsZero() {
			var op algo.Op
			checks[i].fill(&op)
			op.Now = d.ResetAt.Add(-d.ResetAfter).UnixMicro()
			l.recordRefusal(&op, d)
		}
	}
}
