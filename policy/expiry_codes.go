package policy

// Why versions were destroyed.
const (
	ExpiredAge     Code = "EXPIRED_AGE"
	ExpiredQuota   Code = "EXPIRED_QUOTA"
	PurgedByPerson Code = "PURGED_BY_PERSON"
)
