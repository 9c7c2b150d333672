package keyfunc

// ForgetWarnings lets a test see what is logged once for each process.
func ForgetWarnings() { warnedSecret.Store(false) }
