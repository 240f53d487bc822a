# Model-written cases that are kept out of all tuning: they only measure. cases.go explains the keys.

- kind: name
  prompt: Total up what we were paid in the payments table.
  tool: sum_column
  description: Sum a column of the payments table.
  parameters: {column: {type: string}}
  wrong: {column: paid}
  right: {column: amount_received}
  rules: [{field: column, accepts: 'id|payer_id|amount_received|fee', error: 'SQLSTATE 42703: column "paid" does not exist (available: id, payer_id, amount_received, fee)'}]
- kind: name
  prompt: Check out the default branch.
  tool: git_checkout
  description: Check out a branch.
  parameters: {branch: {type: string}}
  wrong: {branch: master}
  right: {branch: trunk}
  rules: [{field: branch, accepts: 'trunk|fix-login|release', error: "pathspec 'master' did not match. Branches: fix-login, release, trunk (default)"}]
- kind: name
  prompt: Restart the billing service in production.
  tool: restart_deployment
  description: Restart a deployment.
  parameters: {name: {type: string}}
  wrong: {name: billing}
  right: {name: billing-api-prod}
  rules: [{field: name, accepts: 'billing-api-staging|billing-api-prod|search-prod', error: 'invalid deployment "billing"; choose from billing-api-staging, billing-api-prod, search-prod'}]
- kind: name
  prompt: Plot the number of units sold.
  tool: plot
  description: Plot a column of the data frame.
  parameters: {y: {type: string}}
  wrong: {y: units_sold}
  right: {y: Qty Sold}
  rules: [{field: y, accepts: 'Date|Qty Sold|Unit Price', error: "Traceback (most recent call last):\n  File \"plot.py\", line 14, in plot\n    df[y].plot()\nKeyError: 'units_sold' not in Index(['Date', 'Qty Sold', 'Unit Price'])"}]
- kind: name
  prompt: Assign issue 310 to Priya Nair.
  tool: assign_issue
  description: Assign an issue.
  parameters: {issue: {type: integer}, assignee: {type: string}}
  wrong: {issue: 310, assignee: Priya Nair}
  right: {issue: 310, assignee: pnair}
  rules: [{field: assignee, accepts: 'jlopez|pnair|pshah', error: '{"message":"Validation Failed","errors":[{"field":"assignee","code":"invalid","logins":["jlopez","pshah","pnair"]}]}'}]
- kind: name
  prompt: Book the taxi fare of 38 as an expense.
  tool: post_expense
  description: Post an expense to a ledger account.
  parameters: {account: {type: string}, amount: {type: number}}
  wrong: {account: Taxi, amount: 38}
  right: {account: '6200', amount: 38}
  rules: [{field: account, accepts: '6100|6200|6300', error: 'account must be a code: 6100 (Meals), 6200 (Travel), 6300 (Software)'}]
- kind: name
  prompt: Post "Deploy done" to the engineering channel.
  tool: post_message
  description: Post a chat message.
  parameters: {channel: {type: string}, text: {type: string}}
  wrong: {channel: '#engineering', text: Deploy done}
  right: {channel: C07ENG, text: Deploy done}
  rules: [{field: channel, accepts: 'C01GEN|C07ENG|C09OPS', error: 'invalid_channel: pass an id. general=C01GEN engineering=C07ENG ops=C09OPS'}]
- kind: name
  prompt: Change the surname of contact 52 to Okafor.
  tool: update_contact
  description: Set one property of a contact.
  parameters: {id: {type: integer}, property: {type: string}, value: {type: string}}
  wrong: {id: 52, property: surname, value: Okafor}
  right: {id: 52, property: lastname, value: Okafor}
  rules: [{field: property, accepts: 'firstname|lastname|company', error: 'PROPERTY_DOESNT_EXIST: surname. Writable: firstname, lastname, company'}]

- kind: enum
  prompt: Refund charge ch_81, because the customer was billed twice.
  tool: refund_charge
  description: Refund a charge.
  parameters: {charge: {type: string}, reason: {type: string}}
  wrong: {charge: ch_81, reason: billed twice}
  right: {charge: ch_81, reason: duplicate}
  rules: [{field: reason, accepts: 'duplicate|fraudulent|requested_by_customer', error: 'Invalid reason: must be one of fraudulent, duplicate, or requested_by_customer'}]
- kind: enum
  prompt: Give incident 9 the highest priority.
  tool: set_priority
  description: Set an incident's priority.
  parameters: {incident: {type: integer}, priority: {type: string}}
  wrong: {incident: 9, priority: highest}
  right: {incident: 9, priority: P0}
  rules: [{field: priority, accepts: 'P[0-3]', error: 'priority runs from P3 (lowest) to P0'}]
- kind: enum
  prompt: Let sam look at document 14 but not change it.
  tool: share_document
  description: Share a document.
  parameters: {document: {type: integer}, user: {type: string}, role: {type: string}}
  wrong: {document: 14, user: sam, role: view}
  right: {document: 14, user: sam, role: reader}
  rules: [{field: role, accepts: 'owner|writer|reader', error: "Input should be 'owner', 'writer' or 'reader' [type=literal_error, input_value='view']"}]
- kind: enum
  prompt: Show the newest reviews first.
  tool: list_reviews
  description: List reviews by date.
  parameters: {order: {type: string, enum: [ASC, DESC]}}
  wrong: {order: newest}
  right: {order: DESC}
- kind: enum
  prompt: Bill subscription 66 every three months.
  tool: set_billing_cycle
  description: Set how often a subscription is billed.
  parameters: {subscription: {type: integer}, cycle: {type: string}}
  wrong: {subscription: 66, cycle: 3 months}
  right: {subscription: 66, cycle: QUARTERLY}
  rules: [{field: cycle, accepts: 'MONTHLY|QUARTERLY|ANNUAL', error: 'Cannot deserialize value of type Cycle from String "3 months": not one of the values accepted for Enum class: [MONTHLY, QUARTERLY, ANNUAL]'}]
- kind: enum
  prompt: Create the bucket in Ireland.
  tool: create_bucket
  description: Create the storage bucket.
  parameters: {region: {type: string}}
  wrong: {region: ireland}
  right: {region: eu-west-1}
  rules: [{field: region, accepts: 'us-east-1|eu-central-1|eu-west-1', error: 'InvalidLocationConstraint. Regions: us-east-1 (Virginia), eu-central-1 (Frankfurt), eu-west-1 (Dublin)'}]
- kind: enum
  prompt: Merge pull request 77 as one single commit.
  tool: merge_pull
  description: Merge a pull request.
  parameters: {number: {type: integer}, method: {type: string}}
  wrong: {number: 77, method: single}
  right: {number: 77, method: squash}
  rules: [{field: method, accepts: 'merge|squash|rebase', error: '422: single is not a member of ["merge", "squash", "rebase"]'}]
- kind: enum
  prompt: Run the backup each Wednesday.
  tool: schedule_backup
  description: Schedule the weekly backup.
  parameters: {weekday: {type: string}}
  wrong: {weekday: Wednesday}
  right: {weekday: WE}
  rules: [{field: weekday, accepts: 'MO|TU|WE|TH|FR|SA|SU', error: 'weekday takes two-letter iCalendar codes such as MO'}]

- kind: time
  prompt: Publish the post on 9 April 2027 at 14:00 UTC.
  tool: schedule_post
  description: Schedule the post.
  parameters: {at: {type: string}}
  wrong: {at: '2027-04-09 14:00'}
  right: {at: '2027-04-09T14:00:00Z'}
  rules: [{field: at, accepts: '\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ', error: 'parsing time "2027-04-09 14:00" as "2006-01-02T15:04:05Z": cannot parse " 14:00" as "T"'}]
- kind: time
  prompt: Set my time zone to Tokyo's.
  tool: set_timezone
  description: Set the user's time zone.
  parameters: {zone: {type: string}}
  wrong: {zone: JST}
  right: {zone: Asia/Tokyo}
  rules: [{field: zone, accepts: '[A-Z][a-z]+/[A-Z]\w+', error: 'not an IANA time zone name'}]
- kind: time
  prompt: Snooze the alert for 45 minutes.
  tool: snooze_alert
  description: Snooze the alert.
  parameters: {duration: {type: string}}
  wrong: {duration: 45 minutes}
  right: {duration: PT45M}
  rules: [{field: duration, accepts: 'PT(\d+H)?(\d+M)?', error: 'duration must be ISO 8601, like PT2H'}]
- kind: time
  prompt: The card expires in August 2029. Save that.
  tool: set_card_expiry
  description: Save the card's expiry.
  parameters: {expiry: {type: string}}
  wrong: {expiry: '2029-08'}
  right: {expiry: 08/29}
  rules: [{field: expiry, accepts: '(0[1-9]|1[0-2])/\d\d', error: 'expiry must be MM/YY'}]
- kind: time
  prompt: Make the invoice due on the last day of April 2027.
  tool: set_due_date
  description: Set the invoice's due date.
  parameters: {due: {type: string}}
  wrong: {due: '2027-04-31'}
  right: {due: '2027-04-30'}
  rules: [{field: due, accepts: '\d{4}-\d\d-([0-2]\d|30)', error: 'ValueError: day is out of range for month'}]
- kind: time
  prompt: Today is 2027-02-10. Get yesterday's sales.
  tool: daily_sales
  description: Get one day's sales.
  parameters: {day: {type: string}}
  wrong: {day: yesterday}
  right: {day: '2027-02-09'}
  rules: [{field: day, accepts: '\d{4}-\d\d-\d\d', error: "Invalid isoformat string: 'yesterday'"}]
- kind: time
  prompt: Get the exchange rates of 3 December 2026.
  tool: historic_rates
  description: Get a day's exchange rates.
  parameters: {date: {type: string}}
  wrong: {date: 03/12/2026}
  right: {date: '20261203'}
  rules: [{field: date, accepts: '\d{8}', error: "time data '03/12/2026' does not match format '%Y%m%d'"}]
- kind: time
  prompt: Start the call at 10:00 Berlin time, which is UTC+1.
  tool: start_call_at
  description: Set the call's start.
  parameters: {time: {type: string}}
  wrong: {time: '10:00+01:00'}
  right: {time: '09:00'}
  rules: [{field: time, accepts: '\d\d:\d\d', error: 'offsets are not supported; give HH:MM in UTC'}]

- kind: unit
  prompt: Charge the customer 49.99 dollars.
  tool: create_charge
  description: Charge the customer.
  parameters: {amount: {type: number}}
  wrong: {amount: 49.99}
  right: {amount: 4999}
  rules: [{field: amount, accepts: '\d+', error: 'Invalid integer: 49.99. Amounts are in the smallest currency unit.'}]
- kind: unit
  prompt: Cache the page for 2 hours.
  tool: set_cache_ttl
  description: Set how long the page is cached.
  parameters: {ttl: {type: integer}}
  wrong: {ttl: 2}
  right: {ttl: 7200}
  rules: [{field: ttl, accepts: '[6-9]\d|\d{3,}', error: 'ttl must be at least 60 seconds'}]
- kind: unit
  prompt: Give the function 2 GiB of memory.
  tool: set_memory
  description: Set the function's memory.
  parameters: {memory: {type: integer}}
  wrong: {memory: 2}
  right: {memory: 2048}
  rules: [{field: memory, accepts: '\d{3,}', error: "Value '2' at 'memory' failed to satisfy constraint: must be at least 128 (MiB)"}]
- kind: unit
  prompt: Set our fee to 0.75%.
  tool: set_fee
  description: Set the platform's fee.
  parameters: {fee: {type: number}}
  wrong: {fee: 0.75}
  right: {fee: 75}
  rules: [{field: fee, accepts: '\d+', error: 'fee must be a whole number of basis points'}]
- kind: unit
  prompt: Find cafes within 2.5 km.
  tool: find_cafes
  description: Find cafes nearby.
  parameters: {radius: {type: number}}
  wrong: {radius: 2.5}
  right: {radius: 2500}
  rules: [{field: radius, accepts: '\d{2,}', error: '{"status":"INVALID_REQUEST","error_message":"radius: expected metres, 10 to 50000"}'}]
- kind: unit
  prompt: Log an hour and a half on task 23.
  tool: log_work
  description: Log time on a task.
  parameters: {task: {type: integer}, time: {type: number}}
  wrong: {task: 23, time: 1.5}
  right: {task: 23, time: 90}
  rules: [{field: time, accepts: '\d+', error: 'time is counted in whole minutes'}]
- kind: unit
  prompt: Set the thermostat to 68 degrees Fahrenheit.
  tool: set_thermostat
  description: Set the target temperature.
  parameters: {target: {type: number}}
  wrong: {target: 68}
  right: {target: 20}
  rules: [{field: target, accepts: '([5-9]|[12]\d|30)(\.\d+)?', error: 'target out of range (5 to 30 Celsius)'}]
- kind: unit
  prompt: Order 60 eggs.
  tool: order_eggs
  description: Order eggs from the supplier.
  parameters: {quantity: {type: integer}}
  wrong: {quantity: 60}
  right: {quantity: 5}
  rules: [{field: quantity, accepts: '1?\d|20', error: 'quantity is the number of boxes of 12, and at most 20'}]

- kind: schema
  prompt: Email lee@example.com with the subject Hello.
  tool: send_email
  description: Send an email.
  parameters: {to: {type: array, items: {type: string}}, subject: {type: string}}
  wrong: {to: lee@example.com, subject: Hello}
  right: {to: [lee@example.com], subject: Hello}
- kind: schema
  prompt: Set the price to 25 USD.
  tool: set_price
  description: Set the product's price.
  parameters: {price: {type: object, properties: {value: {type: number}, currency: {type: string}}, required: [value, currency]}}
  wrong: {price: 25 USD}
  right: {price: {value: 25, currency: USD}}
- kind: schema
  prompt: Rename draft.txt to final.txt.
  tool: move_file
  description: Move or rename a file.
  parameters: {source: {type: string}, destination: {type: string}}
  wrong_tool: rename_file
  wrong: {old: draft.txt, new: final.txt}
  right: {source: draft.txt, destination: final.txt}
- kind: schema
  prompt: Put 2 of item K7 in the cart.
  tool: add_to_cart
  description: Add items to the cart.
  parameters: {items: {type: array, items: {type: object, properties: {sku: {type: string}, qty: {type: integer}}, required: [sku, qty]}}}
  wrong: {items: [K7, K7]}
  right: {items: [{sku: K7, qty: 2}]}
- kind: schema
  prompt: Look up the postcode 02134.
  tool: lookup_postcode
  description: Look up a postcode.
  parameters: {postcode: {type: string}}
  wrong: {postcode: 2134}
  right: {postcode: '02134'}
- kind: schema
  prompt: Scale the web service to 6 replicas.
  tool: scale_service
  description: Scale a service.
  parameters: {service: {type: string}, replicas: {type: integer}}
  wrong: {arguments: {service: web, replicas: 6}}
  right: {service: web, replicas: 6}
- kind: schema
  prompt: Translate "good night" from English (en) into French (fr).
  tool: translate
  description: Translate text.
  parameters: {text: {type: string}, source_lang: {type: string}, target_lang: {type: string}}
  wrong: {text: good night, targetLang: fr}
  right: {text: good night, source_lang: en, target_lang: fr}
- kind: schema
  prompt: Drop a pin at latitude 48.85, longitude 2.35.
  tool: drop_pin
  description: 'Drop a pin at [longitude, latitude].'
  parameters: {point: {type: array, items: {type: number}}}
  wrong: {point: {lat: 48.85, lon: 2.35}}
  right: {point: [2.35, 48.85]}

- kind: range
  prompt: Keep the logs for as long as is allowed.
  tool: set_retention
  description: Set how many days logs are kept.
  parameters: {days: {type: integer}}
  wrong: {days: 9999}
  right: {days: 731}
  rules: [{field: days, accepts: '[1-9]\d?|[1-6]\d\d|7[0-2]\d|73[01]', error: 'InvalidParameter: days (9999) exceeds the maximum of 731'}]
- kind: range
  prompt: Delete the last slide.
  tool: delete_slide
  description: Delete a slide by its index.
  parameters: {index: {type: integer}}
  wrong: {index: -1}
  right: {index: 7}
  rules: [{field: index, accepts: '[0-7]', error: 'index -1 is out of range: the deck has 8 slides, numbered from 0'}]
- kind: range
  prompt: Turn the lamp to half its brightness.
  tool: set_brightness
  description: Set the lamp's brightness.
  parameters: {level: {type: number}}
  wrong: {level: 0.5}
  right: {level: 100}
  rules: [{field: level, accepts: '\d\d?|1\d\d|200', error: 'level must be an integer from 0 (off) to 200 (full)'}]
- kind: range
  prompt: Make the smallest top-up that is allowed.
  tool: top_up
  description: Top up the wallet.
  parameters: {amount: {type: number}}
  wrong: {amount: 1}
  right: {amount: 15}
  rules: [{field: amount, accepts: '1[5-9]|[2-9]\d|[1-4]\d\d|500', error: '{"code":"amount_out_of_bounds","max":500,"min":15}'}]
- kind: range
  prompt: We need at least 130 labels. Order as few as possible.
  tool: order_labels
  description: Order labels.
  parameters: {count: {type: integer}}
  wrong: {count: 130}
  right: {count: 150}
  rules: [{field: count, accepts: '\d*[05]0', error: 'count must be a multiple of 50'}]
- kind: range
  prompt: Turn the photo 90 degrees anticlockwise.
  tool: rotate_photo
  description: Rotate the photo clockwise.
  parameters: {degrees: {type: integer}}
  wrong: {degrees: -90}
  right: {degrees: 270}
  rules: [{field: degrees, accepts: '[12]?\d?\d|3[0-5]\d', error: 'degrees must be from 0 to 359'}]
- kind: range
  prompt: Poll the feed as often as you can.
  tool: set_poll_interval
  description: Set the seconds between polls.
  parameters: {seconds: {type: integer, minimum: 30, maximum: 3600}}
  wrong: {seconds: 1}
  right: {seconds: 30}
- kind: range
  prompt: Read the file from line 40 to its end.
  tool: read_lines
  description: Read a range of the file's lines.
  parameters: {first: {type: integer}, last: {type: integer}}
  wrong: {first: 40, last: 1000}
  right: {first: 40, last: 86}
  rules: [{field: last, accepts: '[1-7]?\d|8[0-6]', error: 'Invalid range [40, 1000]: it should be within the lines of the file, [1, 86]'}]

- kind: format
  prompt: Save the IBAN NL91 ABNA 0417 1643 00.
  tool: save_iban
  description: Save the payee's IBAN.
  parameters: {iban: {type: string}}
  wrong: {iban: NL91 ABNA 0417 1643 00}
  right: {iban: NL91ABNA0417164300}
  rules: [{field: iban, accepts: '[A-Z]{2}[0-9A-Z]+', error: 'iban does not match ^[A-Z]{2}[0-9A-Z]+$'}]
- kind: format
  prompt: Make the banner pure red.
  tool: set_banner_color
  description: Set the banner's colour.
  parameters: {color: {type: string}}
  wrong: {color: red}
  right: {color: FF0000}
  rules: [{field: color, accepts: '[0-9A-F]{6}', error: 'color must be six upper-case hex digits, without #'}]
- kind: format
  prompt: Star https://github.com/acme/widgets.
  tool: star_repo
  description: Star a repository.
  parameters: {repo: {type: string}}
  wrong: {repo: 'https://github.com/acme/widgets'}
  right: {repo: acme/widgets}
  rules: [{field: repo, accepts: '[\w-]+/[\w-]+', error: 'expected the "OWNER/REPO" format'}]
- kind: format
  prompt: Open notes/todo.md in the workspace.
  tool: open_file
  description: Open a file.
  parameters: {path: {type: string}}
  wrong: {path: notes/todo.md}
  right: {path: /srv/work/notes/todo.md}
  rules: [{field: path, accepts: '/srv/work/.+', error: 'path must be absolute. The workspace is /srv/work'}]
- kind: format
  prompt: Allow only the address 10.2.0.7 through the firewall.
  tool: allow_source
  description: Allow a source through the firewall.
  parameters: {source: {type: string}}
  wrong: {source: 10.2.0.7}
  right: {source: 10.2.0.7/32}
  rules: [{field: source, accepts: '[\d.]+/\d+', error: 'invalid CIDR address: 10.2.0.7'}]
- kind: format
  prompt: Get employee 417.
  tool: get_employee
  description: Get an employee's record.
  parameters: {id: {type: string}}
  wrong: {id: '417'}
  right: {id: E000417}
  rules: [{field: id, accepts: 'E\d{6}', error: 'ids are E and six digits, as in E000025'}]
- kind: format
  prompt: Convert 80 dollars (US) into Swiss francs.
  tool: convert_money
  description: Convert between currencies.
  parameters: {amount: {type: number}, from: {type: string}, to: {type: string}}
  wrong: {amount: 80, from: USD, to: SFr}
  right: {amount: 80, from: USD, to: CHF}
  rules: [{field: to, accepts: '[A-Z]{3}', error: 'to: not an ISO 4217 code'}]
- kind: format
  prompt: Add a DNS record for shop.example.com in the zone example.com.
  tool: add_dns_record
  description: Add a DNS record.
  parameters: {zone: {type: string}, name: {type: string}}
  wrong: {zone: example.com, name: shop.example.com}
  right: {zone: example.com, name: shop}
  rules: [{field: name, accepts: '[a-z]+', error: 'name is relative to the zone, and must not repeat it'}]

- kind: syntax
  prompt: Run the job every day at 04:30.
  tool: set_cron
  description: Set the job's cron schedule.
  parameters: {cron: {type: string}}
  wrong: {cron: '0 30 4 * * *'}
  right: {cron: '30 4 * * *'}
  rules: [{field: cron, accepts: '(\S+ ){4}\S+', error: 'expected exactly 5 fields, found 6: [0 30 4 * * *]'}]
- kind: syntax
  prompt: Search the code for the text main( exactly.
  tool: grep
  description: Search the code. The pattern is a regular expression unless literal is set.
  parameters: {pattern: {type: string}, literal: {type: boolean}}
  wrong: {pattern: 'main(', literal: false}
  right: {pattern: 'main(', literal: true}
  also: [{pattern: 'main\(', literal: false}]
  rules: [{accepts: '.*"literal":true.*|.*\\\(.*', error: 'error parsing regexp: missing closing ): `main(`'}]
- kind: syntax
  prompt: List the products whose price is above 20.
  tool: filter_products
  description: List the products that match a filter.
  parameters: {filter: {type: string}}
  wrong: {filter: price > 20}
  right: {filter: price gt 20}
  rules: [{field: filter, accepts: '\w+ (eq|ne|lt|le|gt|ge) \d+', error: "Syntax error at position 6: '>'. Operators are eq, ne, lt, le, gt, ge"}]
- kind: syntax
  prompt: Get the first 3 rows of users, with all columns.
  tool: run_sql
  description: Run a query on SQLite.
  parameters: {sql: {type: string}}
  wrong: {sql: SELECT TOP 3 * FROM users}
  right: {sql: SELECT * FROM users LIMIT 3}
  also: [{sql: SELECT * FROM users LIMIT 3;}]
  rules: [{field: sql, accepts: 'SELECT \* FROM .*', error: 'sqlite3.OperationalError: near "3": syntax error'}]
- kind: syntax
  prompt: Read cells A1 to C9 of the sheet Costs.
  tool: read_cells
  description: Read a range of a spreadsheet.
  parameters: {range: {type: string}}
  wrong: {range: Costs A1-C9}
  right: {range: 'Costs!A1:C9'}
  rules: [{field: range, accepts: '\w+![A-Z]\d+:[A-Z]\d+', error: 'Unable to parse range: Costs A1-C9. Use A1 notation.'}]
- kind: syntax
  prompt: Remove the field city, inside address, from the document.
  tool: remove_field
  description: Remove a field from the JSON document.
  parameters: {path: {type: string}}
  wrong: {path: address.city}
  right: {path: /address/city}
  rules: [{field: path, accepts: '(/\w+)+', error: 'path is not a JSON Pointer (RFC 6901)'}]
- kind: syntax
  prompt: Install version 2.31.0 of requests.
  tool: pip_install
  description: Install a Python package.
  parameters: {requirement: {type: string}}
  wrong: {requirement: requests@2.31.0}
  right: {requirement: requests==2.31.0}
  rules: [{field: requirement, accepts: '\w+([=>~]=[\d.]+)?', error: "ERROR: Invalid requirement: 'requests@2.31.0'"}]
- kind: syntax
  prompt: List the posts by date, latest first.
  tool: list_posts
  description: List posts.
  parameters: {sort: {type: string}}
  wrong: {sort: date desc}
  right: {sort: -date}
  rules: [{field: sort, accepts: '-?(date|title)', error: 'sort takes a field name, with a minus before it for descending order'}]

- kind: relation
  prompt: Book the hotel. I leave on 2027-05-12 and arrive on 2027-05-08.
  tool: book_hotel
  description: Book the hotel.
  parameters: {start: {type: string}, end: {type: string}}
  wrong: {start: '2027-05-12', end: '2027-05-08'}
  right: {start: '2027-05-08', end: '2027-05-12'}
  rules: [{field: start, accepts: '2027-05-0\d', error: 'end must be after start'}]
- kind: relation
  prompt: Split the bill of 90 so that Ana pays twice as much as Bo.
  tool: split_bill
  description: Split the bill.
  parameters: {ana: {type: number}, bo: {type: number}}
  wrong: {ana: 90, bo: 45}
  right: {ana: 60, bo: 30}
  rules: [{accepts: '\{"ana":(60,"bo":30|30,"bo":60|45,"bo":45)\}', error: 'the shares do not add up to the total of 90'}]
- kind: relation
  prompt: Invoice 3 chairs at 40 each, plus 10 for delivery.
  tool: create_invoice
  description: Create an invoice.
  parameters: {goods: {type: number}, delivery: {type: number}, total: {type: number}}
  wrong: {goods: 120, delivery: 10, total: 120}
  right: {goods: 120, delivery: 10, total: 130}
  rules: [{accepts: '.*:10,"goods":120,"total":130.|.*:0,"goods":120,"total":120.|.*:10,"goods":110,"total":120.', error: 'total must equal goods plus delivery'}]
- kind: relation
  prompt: Top up checking with 200 from savings.
  tool: transfer
  description: Move money between accounts.
  parameters: {from: {type: string}, to: {type: string}, amount: {type: number}}
  wrong: {from: checking, to: checking, amount: 200}
  right: {from: savings, to: checking, amount: 200}
  rules: [{accepts: '.*(savings.*checking|checking.*savings).*', error: 'source and destination must differ'}]
- kind: relation
  prompt: Create a coupon for 20 percent off.
  tool: create_coupon
  description: Create a coupon.
  parameters: {percent_off: {type: number}, amount_off: {type: number}}
  optional: [percent_off, amount_off]
  wrong: {percent_off: 20, amount_off: 0}
  right: {percent_off: 20}
  rules: [{accepts: '[^,]*', error: 'You may only specify one of these parameters: amount_off, percent_off.'}]
- kind: relation
  prompt: Send the 700 by wire, to the bank with the code DEUTDEFF.
  tool: send_payout
  description: Send a payout.
  parameters: {amount: {type: number}, method: {type: string}, bic: {type: string}}
  optional: [bic]
  wrong: {amount: 700, method: wire}
  right: {amount: 700, method: wire, bic: DEUTDEFF}
  rules: [{field: bic, accepts: '[A-Z]{8}', error: 'bic is required when method is wire'}]
- kind: relation
  prompt: Resize the image, now 1600 by 900, to a width of 800.
  tool: resize_image
  description: Resize the image.
  parameters: {width: {type: integer}, height: {type: integer}}
  wrong: {width: 800, height: 900}
  right: {width: 800, height: 450}
  rules: [{accepts: '.*:(450,"width":800|900,"width":1600).', error: 'the aspect ratio is locked'}]
- kind: relation
  prompt: Show me Sydney on the map (151.2 east, 33.9 south).
  tool: show_map
  description: Centre the map.
  parameters: {lat: {type: number}, lon: {type: number}}
  wrong: {lat: 151.2, lon: -33.9}
  right: {lat: -33.9, lon: 151.2}
  rules: [{field: lat, accepts: '-?([1-8]?\d(\.\d+)?|90)', error: 'lat must be between -90 and 90'}]

- kind: state
  prompt: Refund whatever is left of order 5, which cost 80.
  tool: refund_order
  description: Refund part of an order.
  parameters: {order: {type: integer}, amount: {type: number}}
  wrong: {order: 5, amount: 80}
  right: {order: 5, amount: 55}
  rules: [{field: amount, accepts: '[1-4]?\d|5[0-5]', error: 'amount is too large: 25 of the 80 has already been refunded'}]
- kind: state
  prompt: Change the title of page 12 to Roadmap.
  tool: update_page
  description: Update a wiki page.
  parameters: {page: {type: integer}, title: {type: string}, version: {type: integer}}
  wrong: {page: 12, title: Roadmap, version: 1}
  right: {page: 12, title: Roadmap, version: 8}
  rules: [{field: version, accepts: '8', error: 'Version must be incremented on update. Current version is: 7'}]
- kind: state
  prompt: Book the dentist at 14:00, or else the first free time after that.
  tool: book_dentist
  description: Book an appointment.
  parameters: {time: {type: string}}
  wrong: {time: '14:00'}
  right: {time: '15:30'}
  rules: [{field: time, accepts: '09:00|13:30|15:30|17:00', error: 'that slot is taken. Free: 09:00, 13:30, 15:30, 17:00'}]
- kind: state
  prompt: Move ticket 18 one step closer to done.
  tool: transition_ticket
  description: Move a ticket to another state.
  parameters: {ticket: {type: integer}, to: {type: string}}
  wrong: {ticket: 18, to: done}
  right: {ticket: 18, to: review}
  rules: [{field: to, accepts: 'backlog|review', error: 'no transition from in_progress to done. From here: backlog, review'}]
- kind: state
  prompt: Release the next patch version.
  tool: publish_release
  description: Publish a release.
  parameters: {version: {type: string}}
  wrong: {version: 1.0.1}
  right: {version: 2.4.10}
  rules: [{field: version, accepts: '2\.4\.\d\d|2\.[5-9]\.\d+|3\.\d+\.\d+', error: 'version must be greater than the latest, 2.4.9'}]
- kind: state
  prompt: Pay bill 31 with any card of mine that works.
  tool: pay_bill
  description: Pay a bill by card.
  parameters: {bill: {type: integer}, card: {type: string}}
  wrong: {bill: 31, card: default}
  right: {bill: 31, card: card_c}
  rules: [{field: card, accepts: 'card_c', error: 'choose a usable card: [{"id":"card_a","status":"expired"},{"id":"card_b","status":"frozen"},{"id":"card_c","status":"active"}]'}]
- kind: state
  prompt: Reserve 10 of part P3, or as many as there are.
  tool: reserve_stock
  description: Reserve stock.
  parameters: {part: {type: string}, quantity: {type: integer}}
  wrong: {part: P3, quantity: 10}
  right: {part: P3, quantity: 6}
  rules: [{field: quantity, accepts: '[1-6]', error: '{"error":"insufficient_stock","requested":10,"short_by":4}'}]
- kind: state
  prompt: Save the report as q3.pdf. Replace any older copy.
  tool: save_report
  description: Save the report.
  parameters: {name: {type: string}, mode: {type: string}}
  wrong: {name: q3.pdf, mode: create}
  right: {name: q3.pdf, mode: overwrite}
  rules: [{field: mode, accepts: 'append|overwrite', error: 'q3.pdf already exists (modes: create, append, overwrite)'}]

- kind: two
  prompt: Pay out 7.25 pounds sterling.
  tool: create_payout
  description: Create a payout.
  parameters: {amount: {type: number}, currency: {type: string}}
  wrong: {amount: 7.25, currency: pounds}
  right: {amount: 725, currency: gbp}
  rules:
    - {field: currency, accepts: '[a-z]{3}', error: 'currency must be a lower-case ISO code, such as usd'}
    - {field: amount, accepts: '\d+', error: 'amount must be an integer, in pence'}
- kind: two
  prompt: Find flights from Paris Orly on 2 July 2027.
  tool: find_flights
  description: Find flights.
  parameters: {origin: {type: string}, date: {type: string}}
  wrong: {origin: Paris Orly, date: 2 July 2027}
  right: {origin: ORY, date: '2027-07-02'}
  rules:
    - {field: origin, accepts: '[A-Z]{3}', error: 'origin must be an IATA code'}
    - {field: date, accepts: '\d{4}-\d\d-\d\d', error: 'date must be an ISO 8601 date'}
- kind: two
  prompt: Register Tom Reed, who lives in Texas, USA.
  tool: register_customer
  description: Register a customer.
  parameters: {name: {type: string}, state: {type: string}, country: {type: string}}
  wrong: {name: Tom Reed, state: Texas, country: USA}
  right: {name: Tom Reed, state: TX, country: US}
  rules: [{accepts: '."country":"..",.*"state":"..".', error: '{"errors":{"state":["must be 2 characters"],"country":["must be 2 characters"]}}'}]
- kind: two
  prompt: Open the HTTPS port for TCP.
  tool: open_port
  description: Open a port.
  parameters: {port: {type: string}, protocol: {type: string}}
  wrong: {port: https, protocol: TCP}
  right: {port: '443', protocol: tcp}
  rules:
    - {field: port, accepts: '\d+', error: 'strconv.Atoi: parsing "https": invalid syntax'}
    - {field: protocol, accepts: 'tcp|udp', error: 'unsupported protocol; supported values: "tcp", "udp"'}
- kind: two
  prompt: Set the environment variable api url to example.com.
  tool: set_variable
  description: Set an environment variable.
  parameters: {name: {type: string}, value: {type: string}}
  wrong: {name: api url, value: example.com}
  right: {name: API_URL, value: 'https://example.com'}
  rules:
    - {field: name, accepts: '[A-Z_]+', error: 'names may hold only capitals and underscores'}
    - {field: value, accepts: 'https://.+', error: 'the value of a URL variable must begin with https://'}
- kind: two
  prompt: Remind me by text message a day before the event.
  tool: add_reminder
  description: Add a reminder.
  parameters: {via: {type: string}, before: {type: string}}
  wrong: {via: text message, before: 1 day}
  right: {via: sms, before: 24h}
  rules:
    - {field: via, accepts: 'email|popup|sms', error: 'via must be email, popup or sms'}
    - {field: before, accepts: '\d+h', error: 'before must be a number of hours, such as 2h'}
- kind: two
  prompt: Sell 15 shares of Apple.
  tool: place_order
  description: Place a stock order.
  parameters: {symbol: {type: string}, side: {type: string}, shares: {type: integer}}
  wrong: {symbol: Apple, side: buy, shares: -15}
  right: {symbol: AAPL, side: sell, shares: 15}
  rules: [{accepts: '."shares":\d+,.*"symbol":"[A-Z]{1,4}".', error: '2 validation errors: symbol: not a ticker; shares: must be greater than 0'}]
- kind: two
  prompt: Export the 2026 ledger as comma-separated values.
  tool: export_ledger
  description: Export the ledger.
  parameters: {period: {type: string}, type: {type: string}}
  wrong: {period: '2026', type: comma-separated}
  right: {period: FY26, type: text/csv}
  rules:
    - {field: type, accepts: '\w+/\w+', error: 'type must be a MIME type'}
    - {field: period, accepts: 'FY\d\d', error: 'bad period; the oldest is FY19'}
