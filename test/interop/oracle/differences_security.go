package oracle

var securityDifferences = []difference{
	{"Who may act as a node", "On a secured listener, [a principal that the receiver's own settings name](security.md#between-nodes)",
		"Whoever has `ClusterAction`, or anybody without an authorizer", nil},
	{"A request that is passed on to the controller", "Is authorized by the node that takes it", "By the controller", nil},
	{"PLAIN", "Also takes the passwords of stored users", "Takes only those in JAAS", nil},
	{"An unknown user in SCRAM", "Fails at the second step, as a wrong password does", "At the first", nil},
	{"A client over a quota of bytes or time", "Is [slowed evenly](security.md#quotas), and gets the records that it has asked for",
		"Comes in bursts, and gets empty fetches", nil},
	{"A secured listener's settings for TLS and SASL, other than its stores", "Change only at a restart: `INVALID_REQUEST`", "Some also at run time",
		both(matching(`: (listener\.name\.secured\.)?sasl\.(enabled\.mechanisms|jaas\.config|mechanism\.inter\.broker\.protocol) of \[broker`), func(m mismatch) bool {
			return m.balsaAnswer.hasCode("42") && !m.balsaAnswer.hasEffect()
		})},
	{"A quota for a host name", "`INVALID_REQUEST`", "Is taken if the name resolves", nil},
	{"The same entity, or type of entity, twice in AlterClientQuotas", "`INVALID_REQUEST`, and nothing changes", "One of the two counts",
		both(matching(`^AlterClientQuotas .*with Entries(\[0\]\.Entity)?=its first twice$`), func(m mismatch) bool {
			return m.balsaAnswer.hasCode("42") && !m.balsaAnswer.hasEffect()
		})},
	{"Both of a user's credentials in one request", "Are changed together; only the same one twice is `DUPLICATE_RESOURCE`",
		"`DUPLICATE_RESOURCE`", either(
			both(named(": both mechanisms"), func(m mismatch) bool { return m.kafkaAnswer.hasCode("92") && !m.balsaAnswer.has(isFailure) }),
			both(named("a removal, with Deletions=its first twice"), codes("91", "92")))},
	{"An empty salt or salted password", "`UNACCEPTABLE_CREDENTIAL`", "Is stored, or gives `UNKNOWN_SERVER_ERROR`",
		both(matching(`^AlterUserSCRAMCredentials .*\.Salt(edPassword)?=null$`), func(m mismatch) bool {
			return m.balsaAnswer.hasCode("93") && !m.balsaAnswer.hasEffect()
		})},
	{"`ANY` or `MATCH` in a new rule; a token's owner without a type", "An error that says so", "`UNKNOWN_SERVER_ERROR`", either(
		both(matching(`^CreateACLs .*(Type|Operation)=[12]$`), codes("-1", "42")),
		both(named("OwnerPrincipalType=null"), func(m mismatch) bool { return m.kafkaAnswer.hasCode("-1") && m.balsaAnswer.hasCode("64") }))},
	{"Describing tokens or credentials on a controller listener", "Works", "`UNKNOWN_SERVER_ERROR`",
		both(matching(`^Describe(DelegationToken|UserSCRAMCredentials) `), func(m mismatch) bool {
			return m.to.isController() && m.kafkaAnswer.hasCode("-1") && m.asItsSeed()
		})},
	{"The items of a refused DescribeUserSCRAMCredentials or ListPartitionReassignments", "Have their users' names; are left out",
		"Have no names; are repeated", both(func(m mismatch) bool { return m.kafkaAnswer["ErrorCode"] == "31" }, either(
			both(matching(`^DescribeUserSCRAMCredentials `), values(`\.User$`, `""`, "alice")),
			both(matching(`^ListPartitionReassignments `), values(`^Topics`, `.*`, `null|\(absent\)`))))},
}
