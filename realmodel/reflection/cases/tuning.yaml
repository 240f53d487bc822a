# Model-written cases on which the wording and the strategies are tuned. cases.go explains the keys.

- kind: column
  prompt: List the orders, sorted by when they were placed.
  tool: list_orders
  description: List orders, sorted by a column.
  parameters: {sort_by: {type: string}}
  wrong: {sort_by: order_date}
  right: {sort_by: placed_at}
  rules: [{field: sort_by, accepts: 'id|customer|placed_at|total', error: 'no such column. Columns: id, customer, placed_at, total'}]
- kind: column
  prompt: What is the average salary?
  tool: average
  description: Average a column of the staff table.
  parameters: {column: {type: string}}
  wrong: {column: salary}
  right: {column: annual_pay}
  rules: [{field: column, accepts: 'age|annual_pay', error: 'column does not exist. HINT: Perhaps you meant "annual_pay".'}]
- kind: column
  prompt: Find the customer whose email is ana@example.com.
  tool: find_customer
  description: Find a customer by the value of a field.
  parameters: {field: {type: string}, value: {type: string}}
  wrong: {field: email, value: ana@example.com}
  right: {field: email_address, value: ana@example.com}
  rules: [{field: field, accepts: 'name|phone|email_address', error: 'unknown field; searchable fields are name, phone, email_address'}]
- kind: column
  prompt: Count the tickets for each assignee.
  tool: count_tickets
  description: Count tickets, grouped by a column.
  parameters: {group_by: {type: string}}
  wrong: {group_by: assignee}
  right: {group_by: owner}
  rules: [{field: group_by, accepts: 'queue|owner|state', error: 'cannot group by that; tickets have queue, owner and state'}]

- kind: enum
  prompt: Mark ticket 41 as finished.
  tool: set_status
  description: Set a ticket's status.
  parameters: {ticket: {type: integer}, status: {type: string}}
  wrong: {ticket: 41, status: finished}
  right: {ticket: 41, status: closed}
  rules: [{field: status, accepts: 'open|pending|closed', error: 'status must be one of: open, pending, closed'}]
- kind: enum
  prompt: Ship order 7 by the fastest service.
  tool: ship
  description: Ship an order.
  parameters: {order: {type: integer}, service: {type: string}}
  wrong: {order: 7, service: fastest}
  right: {order: 7, service: OVERNIGHT}
  rules: [{field: service, accepts: 'GROUND|TWO_DAY|OVERNIGHT', error: 'invalid service (valid: GROUND, TWO_DAY, OVERNIGHT)'}]
- kind: enum
  prompt: Set the log level to warning.
  tool: set_log_level
  description: Set the log level.
  parameters: {level: {type: string, enum: [debug, info, warn, error]}}
  wrong: {level: warning}
  right: {level: warn}
- kind: enum
  prompt: Export report 3 for Excel.
  tool: export_report
  description: Export a report.
  parameters: {report: {type: integer}, format: {type: string, enum: [pdf, xlsx, html]}}
  wrong: {report: 3, format: excel}
  right: {report: 3, format: xlsx}

- kind: date
  prompt: Book the room for March 5, 2027.
  tool: book_room
  description: Book the meeting room for a day.
  parameters: {date: {type: string}}
  wrong: {date: 'March 5, 2027'}
  right: {date: '2027-03-05'}
  rules: [{field: date, accepts: '\d{4}-\d\d-\d\d', error: 'date must be YYYY-MM-DD'}]
- kind: date
  prompt: Schedule the delivery for 21 June 2027.
  tool: schedule_delivery
  description: Schedule the delivery.
  parameters: {day: {type: string}}
  wrong: {day: '2027-06-21'}
  right: {day: 21/06/2027}
  rules: [{field: day, accepts: '\d\d/\d\d/\d{4}', error: 'could not parse day; expected DD/MM/YYYY'}]
- kind: date
  prompt: Set an alarm for 6:30 pm.
  tool: set_alarm
  description: Set an alarm.
  parameters: {time: {type: string}}
  wrong: {time: '6:30 pm'}
  right: {time: '18:30'}
  rules: [{field: time, accepts: '\d\d:\d\d', error: 'time must be HH:MM on the 24-hour clock'}]
- kind: date
  prompt: Get the statement for November 2026.
  tool: get_statement
  description: Get a monthly statement.
  parameters: {month: {type: string}}
  wrong: {month: November 2026}
  right: {month: '2026-11'}
  rules: [{field: month, accepts: '\d{4}-\d\d', error: 'invalid month. Example: 2024-01'}]

- kind: unit
  prompt: Refund $12.50.
  tool: refund
  description: Refund an amount.
  parameters: {amount: {type: number}}
  wrong: {amount: 12.5}
  right: {amount: 1250}
  rules: [{field: amount, accepts: '\d+', error: 'amount must be a whole number of cents'}]
- kind: unit
  prompt: Set the timeout to 3 seconds.
  tool: set_timeout
  description: Set the request timeout.
  parameters: {timeout: {type: integer}}
  wrong: {timeout: 3}
  right: {timeout: 3000}
  rules: [{field: timeout, accepts: '\d{3,}', error: 'timeout is in milliseconds and must be at least 100'}]
- kind: unit
  prompt: Quote postage for a parcel of 1.5 kg.
  tool: quote_postage
  description: Quote postage for a parcel.
  parameters: {weight: {type: number}}
  wrong: {weight: 1.5}
  right: {weight: 1500}
  rules: [{field: weight, accepts: '\d+', error: 'weight must be in whole grams'}]
- kind: unit
  prompt: Set the discount to 15%.
  tool: set_discount
  description: Set the discount rate.
  parameters: {rate: {type: number}}
  wrong: {rate: 15}
  right: {rate: 0.15}
  rules: [{field: rate, accepts: '0|1|0\.\d+', error: 'rate is a fraction between 0 and 1'}]

- kind: missing
  prompt: Pay 40 EUR.
  tool: pay
  description: Make a payment.
  parameters: {amount: {type: number}, currency: {type: string}}
  wrong: {amount: 40}
  right: {amount: 40, currency: EUR}
- kind: missing
  prompt: Add the user mia with the role editor.
  tool: add_user
  description: Add a user.
  parameters: {name: {type: string}, role: {type: string}}
  wrong: {name: mia}
  right: {name: mia, role: editor}
- kind: missing
  prompt: Move 5 units from bin A1 to bin B2.
  tool: move_stock
  description: Move stock between bins.
  parameters: {units: {type: integer}, source: {type: string}, target: {type: string}}
  wrong: {units: 5, from: A1, to: B2}
  right: {units: 5, source: A1, target: B2}
- kind: missing
  prompt: Tag photo 88 with beach.
  tool: tag_photo
  description: Tag a photo.
  parameters: {photo: {type: integer}, tag: {type: string}}
  wrong: {photo: 88, tag: ''}
  right: {photo: 88, tag: beach}
  rules: [{field: tag, accepts: '.+', error: "tag can't be blank"}]

- kind: range
  prompt: List as many invoices as one page can hold.
  tool: list_invoices
  description: List invoices.
  parameters: {limit: {type: integer}}
  wrong: {limit: 1000}
  right: {limit: 100}
  rules: [{field: limit, accepts: '[1-9]\d?|100', error: 'limit must be between 1 and 100'}]
- kind: range
  prompt: Show the first page of results.
  tool: get_page
  description: Get a page of results.
  parameters: {page: {type: integer}}
  wrong: {page: 0}
  right: {page: 1}
  rules: [{field: page, accepts: '[1-9]\d*', error: 'page must be greater than 0'}]
- kind: range
  prompt: Give film 12 the best possible rating.
  tool: rate_film
  description: Rate a film.
  parameters: {film: {type: integer}, stars: {type: integer, minimum: 1, maximum: 5}}
  wrong: {film: 12, stars: 10}
  right: {film: 12, stars: 5}
- kind: range
  prompt: Take 30 out of the account.
  tool: withdraw
  description: Withdraw from the account.
  parameters: {amount: {type: number}}
  wrong: {amount: -30}
  right: {amount: 30}
  rules: [{field: amount, accepts: '[1-9][\d.]*', error: 'amount must be positive'}]

- kind: format
  prompt: Get the tax rate for Germany.
  tool: tax_rate
  description: Get a country's tax rate.
  parameters: {country: {type: string}}
  wrong: {country: Germany}
  right: {country: DE}
  rules: [{field: country, accepts: '[A-Z]{2}', error: 'country must be an ISO 3166-1 alpha-2 code'}]
- kind: format
  prompt: Get invoice 2041.
  tool: get_invoice
  description: Get an invoice.
  parameters: {id: {type: string}}
  wrong: {id: '2041'}
  right: {id: INV-2041}
  rules: [{field: id, accepts: 'INV-\d+', error: 'malformed id: invoice ids start with "INV-"'}]
- kind: format
  prompt: Call the US number (202) 555-0143.
  tool: dial
  description: Call a phone number.
  parameters: {number: {type: string}}
  wrong: {number: (202) 555-0143}
  right: {number: '+12025550143'}
  rules: [{field: number, accepts: '\+\d{8,15}', error: 'number must be in E.164 form, such as +14155550100'}]
- kind: format
  prompt: Create a channel called Sales Team.
  tool: create_channel
  description: Create a chat channel.
  parameters: {name: {type: string}}
  wrong: {name: Sales Team}
  right: {name: sales-team}
  rules: [{field: name, accepts: '[a-z-]+', error: 'name must be lower case, with hyphens for spaces'}]

- kind: shape
  prompt: Reserve a table for four.
  tool: reserve_table
  description: Reserve a table.
  parameters: {guests: {type: integer}}
  wrong: {guests: four}
  right: {guests: 4}
- kind: shape
  prompt: Archive messages 3, 8 and 9.
  tool: archive
  description: Archive messages.
  parameters: {ids: {type: array, items: {type: integer}}}
  wrong: {ids: '3, 8, 9'}
  right: {ids: [3, 8, 9]}
- kind: shape
  prompt: Turn notifications off.
  tool: set_notifications
  description: Turn notifications on or off.
  parameters: {enabled: {type: boolean}}
  wrong: {enabled: 'off'}
  right: {enabled: false}
- kind: shape
  prompt: What is the weather in Oslo?
  tool: get_forecast
  description: Get a city's weather.
  parameters: {city: {type: string}}
  wrong_tool: get_weather
  wrong: {city: Oslo}
  right: {city: Oslo}

- kind: syntax
  prompt: Find the JPEG files in all subfolders. They end in .jpg.
  tool: glob
  description: Find files by a pattern.
  parameters: {pattern: {type: string}}
  wrong: {pattern: '.*\.jpg$'}
  right: {pattern: '**/*.jpg'}
  rules: [{field: pattern, accepts: '[\w*/.]+', error: 'pattern must be a glob, not a regular expression'}]
- kind: syntax
  prompt: Find the mail from bob.
  tool: search_mail
  description: Search the mailbox.
  parameters: {query: {type: string}}
  wrong: {query: sender = bob}
  right: {query: 'from:bob'}
  rules: [{field: query, accepts: '(from|to|subject):\w+', error: 'bad query: write key:value, where key is from, to or subject'}]
- kind: syntax
  prompt: Pull version 16 of the postgres image.
  tool: docker_pull
  description: Pull an image.
  parameters: {image: {type: string}}
  wrong: {image: postgres v16}
  right: {image: 'postgres:16'}
  rules: [{field: image, accepts: '[a-z]+(:\w+)?', error: invalid reference format}]
- kind: syntax
  prompt: Let the owner read and write the file, and nobody else do anything.
  tool: chmod
  description: Set the file's permissions.
  parameters: {mode: {type: string}}
  wrong: {mode: rw-------}
  right: {mode: '600'}
  also: [{mode: '0600'}]
  rules: [{field: mode, accepts: '0?[0-7]{3}', error: "ValueError: invalid literal for int() with base 8: 'rw-------'"}]

- kind: relation
  prompt: Show flats that cost at most 900 and at least 600.
  tool: find_flats
  description: Find flats by rent.
  parameters: {low: {type: integer}, high: {type: integer}}
  wrong: {low: 900, high: 600}
  right: {low: 600, high: 900}
  rules: [{field: low, accepts: '[0-6]?\d?\d', error: 'empty range'}]
- kind: relation
  prompt: Send 30% of the traffic to canary and the rest to stable.
  tool: split_traffic
  description: Split the traffic.
  parameters: {canary: {type: integer}, stable: {type: integer}}
  wrong: {canary: 30, stable: 100}
  right: {canary: 30, stable: 70}
  rules: [{accepts: '.*:(30,"stable":70|0,"stable":100|50,"stable":50).', error: 'weights must sum to 100, got 130'}]
- kind: relation
  prompt: Block two hours for me from 13:00.
  tool: block_time
  description: Block time in the calendar.
  parameters: {from: {type: string}, until: {type: string}}
  wrong: {from: '13:00', until: '02:00'}
  right: {from: '13:00', until: '15:00'}
  rules: [{field: until, accepts: '(1[4-9]|2\d):\d\d', error: 'the event ends before it begins'}]
- kind: relation
  prompt: Get rows 21 to 30.
  tool: get_rows
  description: Get rows.
  parameters: {skip: {type: integer}, take: {type: integer}}
  wrong: {skip: 21, take: 30}
  right: {skip: 20, take: 10}
  rules: [{field: take, accepts: '1?\d|20', error: 'take is a count of rows, and at most 20'}]

- kind: state
  prompt: Place the lowest bid that is allowed on lot 4.
  tool: bid
  description: Bid in the auction.
  parameters: {lot: {type: integer}, amount: {type: integer}}
  wrong: {lot: 4, amount: 1}
  right: {lot: 4, amount: 125}
  rules: [{field: amount, accepts: '12[5-9]|1[3-9]\d|[2-9]\d\d', error: 'the highest bid is 120, and a new one must beat it by 5'}]
- kind: state
  prompt: Give me a window seat.
  tool: choose_seat
  description: Choose a seat.
  parameters: {seat: {type: string}}
  wrong: {seat: 1A}
  right: {seat: 22F}
  rules: [{field: seat, accepts: '9C|14B|22F', error: '{"error":"seat_taken","open":{"9C":"aisle","14B":"middle","22F":"window"}}'}]
- kind: state
  prompt: Spend all my points.
  tool: redeem
  description: Redeem points.
  parameters: {points: {type: integer}}
  wrong: {points: 1000}
  right: {points: 300}
  rules: [{field: points, accepts: '[12]?\d?\d|300', error: 'not enough points: you have earned 450 and spent 150'}]
- kind: state
  prompt: Delete the folder tmp and all that is in it.
  tool: delete_folder
  description: Delete a folder.
  parameters: {path: {type: string}, recursive: {type: boolean}}
  wrong: {path: tmp, recursive: false}
  right: {path: tmp, recursive: true}
  rules: [{field: recursive, accepts: 'true', error: 'ENOTEMPTY: directory not empty'}]

- kind: two
  prompt: Play a tone of 2 kHz for half a second.
  tool: play_tone
  description: Play a tone.
  parameters: {pitch: {type: number}, length: {type: number}}
  wrong: {pitch: 2, length: 0.5}
  right: {pitch: 2000, length: 500}
  rules:
    - {field: pitch, accepts: '\d{2,}', error: 'pitch must be 20 to 20000 Hz'}
    - {field: length, accepts: '\d{2,}', error: 'length must be 10 to 9000 ms'}
- kind: two
  prompt: Show the shop in Spanish, with the dark theme.
  tool: set_display
  description: Set how the shop is shown.
  parameters: {language: {type: string}, theme: {type: string}}
  wrong: {language: Spanish, theme: dark}
  right: {language: es, theme: night}
  rules:
    - {field: language, accepts: '[a-z]{2}', error: 'language must be an ISO 639-1 code'}
    - {field: theme, accepts: 'day|night', error: 'theme must be day or night'}
- kind: two
  prompt: Record that Ms Kim was born on 4 May 1990.
  tool: record_birth
  description: Record a date of birth.
  parameters: {sex: {type: string}, born: {type: string}}
  wrong: {sex: female, born: 4 May 1990}
  right: {sex: F, born: 04.05.1990}
  rules: [{accepts: '."born":"\d\d\.\d\d\.\d{4}","sex":"[MFX]".', error: '{"detail":["sex: one of M, F, X","born: DD.MM.YYYY"]}'}]
- kind: two
  prompt: Print pages two to five on both sides.
  tool: print
  description: Print the document.
  parameters: {pages: {type: string}, sides: {type: string}}
  wrong: {pages: 2 to 5, sides: both}
  right: {pages: 2-5, sides: duplex}
  rules:
    - {field: pages, accepts: '\d+-\d+', error: 'bad page range'}
    - {field: sides, accepts: 'simplex|duplex', error: 'sides: expected simplex or duplex'}
