package failure

// How services word each kind of failure, in codes and in prose. See [fold] and
// [phrases] for the form of a pattern.

const (
	exceeded   = `(exceed\w*|reached|exhausted|hit|spent|used up|depleted)`
	credential = `(api ?key|api token|access token|auth\w* token|bearer token|security token|oauth token|access key( id)?|subscription (key|token)|credentials?|jwt)`
	unusable   = `(invalid|not valid|incorrect|wrong|bad|missing|expired|revoked|required|disabled|not found|unknown|malformed|leaked)`
)

// Earlier requests with the same idempotency key.
var (
	stillRunning = says(`key ~ in use`, `previous request in progress`, `concurrent idempotent requests?`, `transaction in progress exception`,
		`(request|idempoten\w+) ~ (in progress|in flight|outstanding|(still|being|currently) process\w+)`, `in progress request`)
	keyReused = all(says(`idempoten\w+`), says(`idempotency error`, `reused?`, `mismatch`, `different`, `same`, `already`, `conflict`, `duplicate`))
)

// The request's size and content.
var (
	contextFull = says(
		`context (length|window|size|limit) ~ (exceed\w*|full|overflow\w*)`, `context overflow\w*`, `max\w* (context|prompt|input|sequence|model) (length|len|size|window)`,
		`(exceed\w*|(greater|larger|longer|more) than|overflows?|fit) ~ context (length|window|size|limit)`, `overflows the context`,
		`(prompt|input|conversation|context|messages) (\w+ ){0,2}too (long|large)`, `input (token count|tokens?|length) ~ exceed\w*`,
		`reduce the length of the (messages|prompt|input)`, `max new tokens must be`, `tokens must be \d+ given`, `must have less than \d+ tokens`,
		`max tokens must be at least 1 got -\d+`, `exceeded model token limit`,
		`prompt ~ exceeds ~ limit`, `range of input length`, `too large for model`)
	promptTooLong = says(`too many (\w+ )?tokens`, `string too long ~ length \d{5,}`, `token limit`)
	tooLarge      = says(`(payload|entity|request|body|response|result|message|query|file) (\w+ ){0,2}too (large|big|complex)`, `(msg|message) (is )?too long`,
		`(cost|complexity|node limit) (\w+ )?exceeded`, `exceeds ~ (complexity|max cost)`, `reduce the amount of data`,
		`(payload|request|body) size exceeds`, `too many (\w+ ){0,2}bytes`, `message larger than max`)
	unreadableOutput = says(`tool use failed`, `failed generation`, `json validate failed`, `output parse failed`, `malformed function call`,
		`(error parsing|failed to parse) tool call`, `tool call validation failed`, `model (produced|generated) (an )?invalid`)
	againstPolicy = says(`content (filter\w*|policy|management policy|moderation|exists risk|safety)`, `responsible ai`, `flagged ~ (moderation|policy|unsafe)`,
		`moderation blocked`, `safety (system|filters?|reasons|settings? blocked)`, `usage (polic\w+|guidelines)`, `(inappropriate|prohibited|unsafe|sensitive) content`,
		`data inspection failed`, `(blocked|violated) ~ guardrails?`, `guardrail intervened`)
	declined = says(`card error`, `declined?`, `insufficient funds`, `(card|payment|transaction) (was |is |has )?(refused|denied|expired)`, `expired card`,
		`do not honou?r`, `payment method error`)
)

// The account and its limits.
var (
	anonymous    = says(`unauthenticated use`, `unregistered callers?`)
	neverRefills = either(says(`insufficient quota`, `credit balance`, `billing hard limit`), all(says(`spend(ing)? (limit|cap)`), limitMet))
	longLimit    = all(limitMet, aboutALimit, not(says(`call frequency ~ per minute`)), says(`per (day|month|week)`, `(daily|monthly|weekly|24 hour) ~ (limit|quota|cap|allowance|credits|exceeded)`, `(limit|quota) ~ (the|this) (day|month)`, `(calls|requests) (a )?(day|month)`,
		`usage (limits?|cap)`, `total requests limit`, `trial ~ (expired|ended|over)`, `plan limit`))
	shortLimit  = all(limitMet, aboutALimit, says(`per (min|minute|second|sec|hour|\d+ seconds)`, `[rt]pm`, `qps`, `concurren\w+ (requests? )?limit`))
	outOfCredit = says(`(insufficient|not enough|not have enough|no|out of|no more|low) (\w+ )?(credits?|balance)`, `(credits?|balance|budget) ~ (`+exceeded+`|insufficient|too low)`,
		`(exceed\w*|depleted|exhausted|used all) ~ (credits|budget)`, `(doesnt|does not) have any credits`, `more credits`, `billing ~ (not active|disabled|not enabled|inactive|to be enabled)`,
		`enable billing`, `(subscription|plan) ~ (has|is) expired`, `premium (endpoint|feature)`, `payment required`, `arrearage`, `overdue`, `recharge`, `top up`)
	overQuota = says(`quota (\w+ ){0,3}`+exceeded, exceeded+` ~ quota`, `(over|out of|insufficient) (\w+ ){0,2}quota`, `quota (is )?not enough`, `key exhausted`, `no more (requests|calls)`, `(storage|billing|key|account|total) limit`, `(usage|feature|model) (is )?not included`, `insufficient (space|storage)`)
	throttled = either(all(says(`rate ?limit(ed|ing|s)?`), limitMet), says(`rate exceeded`, `throttl\w+`, `too many (\w+ )?(requests|calls|visits|queries)`, `wait a few (seconds|minutes) before`, `(frequency|concurrency) limit`, `higher api call`, `slow down`, `over query limit`, `resource (has been )?exhausted`,
		`throughput exceeded`, `request limit`, `too many tokens please wait`, `call frequency`, `too (frequent\w*|fast|quickly)`, `flood wait`))
	busy = says(`model not ready`, `(another|conflicting) operation`, `operation (is )?(already )?in progress`, `lock (wait )?time ?out`, `unable to lock`, `(could not|unable to|failed to) (obtain|acquire) ~ lock`, `deadlock\w*`, `database is locked`,
		`serialization failure`, `could not serialize`, `transaction conflict`, `write conflict`, `contention`)
	badKey     = says(unusable+` (\w+ ){0,2}`+credential, credential+` (\w+ ){0,4}`+unusable, `no `+credential, `authentication error`)
	notAllowed = says(`unauthori[sz]ed`, `unauthenticated`, `(not|only) (authori[sz]ed|authenticated|authed|logged in)`, `auth\w* (failed|failure|required)`, `invalid (auth\w*|grant|client|session( id)?)`,
		`(access|permission|request) denied`, `(insufficient|missing) (\w+ )?(scopes?|permissions?|privileges?|access)`, `(no|not have|dont have) (\w+ )?permissions?`,
		`(expired|revoked) token`, `(token|session) (has |is |was )?(been )?(expired|revoked)`, `invalid token`, `signature (does not match|expired)`, `sign(ature)? (match|check|verification) fail\w*`, `sign invalid`, `permission deny`, `(invalid|incomplete) signature exception`, `unrecognized client`,
		`(account|organi[sz]ation) (\w+ ){0,2}(inactive|suspended|disabled|deactivated|restricted|banned|terminated)`, `(account|organi[sz]ation) (must be|is not) verified`, `login required`, `please (log|sign) ?in`, `authentication`, `permission error`)
	// badToken has no word before it, which might make it a page's token or a parser's.
	badToken    = matcher(`(^|; )token (is )?(invalid|not valid|missing|does not exist)`)
	outOfBounds = says(`outside ~ (allowed|permitted)`)
	wrongRegion = says(`(country|region|location|territory) (\w+ ){0,3}not supported`, `unsupported (country|region)`, `not available in your (country|region)`)
)

var aboutALimit = either(status(429), says(`limit\w*`, `quotas?`, `cap`, `allowance`, `credits`, `calls`, `requests`))

// limitMet tells a limit that was met from an argument named daily_limit.
var limitMet = either(status(402, 403, 429), says(exceeded, `limited`, `over`, `limit error`, `ratelimited`), all(status(0), not(badArguments)))

// What the service lacks.
var (
	noSuchModel = says(`model (\w+ ){0,4}(not found|not exist|decommissioned|deprecated|retired|not available|not supported)`, `(unknown|invalid|no such|unsupported) model`, `not a valid model`,
		`model (id|identifier|name) (is )?invalid`, `on demand throughput`, `(not work with|not available for) (the |this )?(specified )?model`,
		`deployment not found`, `no models? (are )?loaded`, `(does not|doesnt) support (tool|function|image|vision|chat|thinking)\w*`, `unsupported param tools`,
		`(tools?|tool use|function calling|tool calling) (is |are )?not (supported|enabled)`, `requires (the )?(jinja|enable auto tool choice)`, `model (requires more system memory|is missing)`, `no endpoints found`)
	noSuchOperation = says(`method not (found|allowed)`, `unknown method`, `not implemented`, `unimplemented`, `unsupported operation`, `operation not supported`)
	notSupported    = says(`(is|are) not supported`, `unsupported (param\w*|feature)`)
	// badHistory is a chat template's complaint, which local servers send as a 500.
	badHistory = says(`roles must alternate`, `system message must be`)
	brokenTool = says(`command not found`, `no module named`, `(cannot find module|module not found)`, `not installed`, `not configured`, `environment variable`, `no space left`)
)

// The state of the service, and of the thing that was asked for.
var (
	// lostContact is how a service tells of a call of its own that may have gone through.
	lostContact = says(`timed out`, `(request|gateway|read|connect|connection|upstream|operation|socket|execution) time ?out`, `time ?out (error|exception|exceeded|expired|after|of \d+\w*|while|waiting)`,
		`deadline exceeded`, `etimedout`, `econn(reset|aborted)`, `connection (was )?(reset|closed|aborted|lost|error|failed)`, `broken pipe`, `socket hang up`, `not (currently )?responding`)
	badUpstream = says(`(invalid|malformed|empty|unexpected|no) (\w+ )?(response|reply)`, `(returned|sent|received) (an? )?(invalid|malformed)`, `invalid \w+ from`, `unexpected eof`)
	outage      = either(lostContact, says(`overloaded`, `(server|service|system|backend) (is |was )?(too |temporarily |currently )?(busy|unavailable|down)`, `temporarily`, `temporary (error|failure|problem|issue|outage)`, `(try( again)?|retry) (later|soon|shortly)`,
		`internal (server |service )?(error|exception|failure)`, `server (had an )?error`, `bad gateway`, `upstream (\w+ )?(fail\w+|error)`, `backend error`, `provider unavailable`,
		`(for|under|undergoing) maintenance`, `degraded (function|service|state)`, `(is|are) degraded`, `high (demand|load|traffic)`, `(at|over|no|insufficient) capacity`, `(currently|still) loading`, `loading model`, `not ready`,
		`connection refused`, `econnrefused`, `enotfound`, `eai again`, `network (error|is unreachable)`, `fetch failed`, `(could not|unable to|failed to|cannot) (connect|resolve host)`, `no such host`))
	// plainOutage holds even against a 403, whose "temporarily blocked" and "try again later" are about the caller.
	plainOutage = says(`overloaded`, `(server|service|system|backend|model) (is )?(too |temporarily |currently )?(busy|unavailable)`, `(for|under|undergoing) maintenance`, `(at|over|no) capacity`)
	wrongState  = says(`already (been )?(\w+ed|exists?|paid|sent|taken|in \w+)`, `\w+ed already`, `duplicate\w*`, `archived`, `is deleted`, `condition(al)? (check|request) failed`, `failed precondition`, `precondition failed`,
		`(invalid|unexpected|wrong|current) state`, `not cancell?able`, `version conflict`, `no longer`, `unsubscribed`, `was blocked by`, `out of stock`, `not in channel`)
	partlyDone = says(`partial(ly)? (write|success\w*|fail\w+|applied|complete\w*|processed)`, `(succeeded|completed|was \w+ed|was sent|was paid|successfully( \w+)?) but`,
		`may have (been|succeeded|completed)`, `(outcome|result) (is )?unknown`, `some (\w+ )?(succeeded|were (created|written|sent|applied))`)
	// diedInWork is a tool that stumbled, at an unknown point, rather than refused.
	diedInWork = says(`traceback`, `panic(ked)?`, `(unhandled|uncaught|unexpected) (\w+ )?(exception|rejection|error)`, `null (pointer|reference)`, `nil pointer`, `none type`,
		`(key|index|attribute|type|reference|runtime|assertion|zero division) error`, `cannot read propert\w+`, `segmentation fault`, `out of memory`, `killed`, `interrupted`)
	// badResult is a complaint about what the work produced, so it came after the work.
	badResult = says(`(output|response|result) (\w+ ){0,2}(validation|schema|too (large|big|long)|exceeds)`, `(validat|serializ|marshal|encod)\w* (\w+ )?(output|response|result)`,
		`structured content`, `not (json )?serializable`, `cannot return null`)
	// workFailed is the report of a test run or a build. Its "expected" and "missing" are about
	// the code that was checked, and the tool has not rejected its own arguments.
	workFailed = says(`\d+ (tests?|specs?|checks?) fail\w+`, `\d+ (failed|failing) (\d+ \w+|in \d+|tests?)`, `\d+ (passed|passing)`, `(tests?|build|compilation) (has |have )?failed`,
		`fail (test|src)`, `could not compile`, `error (ts|cs|e)\d+`)
	// noCause is a failure that names nothing that was refused.
	noCause      = says(`went wrong`, `error (has )?occurred`, `error (executing|calling) tool`, `no reason`, `exception`)
	badArguments = says(`invalid`, `incorrect`, `not (a )?valid`, `validation`, `malformed`, `bad (request|user input|argument|input)`, `missing`, `required`, `must (be|have|not|contain|match|provide|start)`,
		`should be`, `(has|have|needs?) to be`, `expected`, `(unknown|unrecogni[sz]ed|unexpected|unsupported|undefined|illegal) (\w+ )?(column|field|argument|parameter|param|property|option|flag|tool|key|table|value|type|format|currency)s?`,
		`not found`, `(does not|doesnt) exist`, `no such`, `enoent`, `eisdir`, `(is|not) a directory`, `(could not|cannot|couldnt|unable to) (find|parse|query field|resolve to)`, `(syntax|parse|parsing) (error|failed)`, `failed to parse`,
		`out of range`, `too (long|short|small|many|big|large|low|high)`, `cannot be (empty|blank|null|negative)`, `cant be blank`, `outside ~ allowed`, `not allowed`, `usage`, `value error`, `no text`, `constraint violation`)
)
