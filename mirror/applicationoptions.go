package mirror

// WithQuotas selects the users and client IDs whose quotas follow the source (quotas.include). A default one is called
// "<default>". By default none follows. A quota that would bind the mirror itself, or one of [WithAdminPrincipals], is withheld.
func WithQuotas(expressions ...string) Option {
	return patterns("quotas.include", expressions, func(c *config) *[]string { return &c.quotas })
}
