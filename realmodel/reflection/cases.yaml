# Model-written cases. Each begins with the scripted call `wrong`, and is recovered by the call `right`.
# All parameters are required. The service answers `error` unless the argument `field` matches `accepts`.
# A case without a rule is one that Belay itself rejects, by the schema or the tool's name.

- kind: column
  prompt: List the orders, sorted by when they were placed.
  tool: list_orders
  description: List orders, sorted by a column.
  parameters: {sort_by: {type: string}}
  wrong: {sort_by: order_date}
  right: {sort_by: placed_at}
  rule: {field: sort_by, accepts: 'id|customer|placed_at|total', error: 'no such column. Columns: id, customer, placed_at, total'}
- kind: column
  prompt: What is the average salary?
  tool: average
  description: Average a column of the staff table.
  parameters: {column: {type: string}}
  wrong: {column: salary}
  right: {column: annual_pay}
  rule: {field: column, accepts: 'age|annual_pay', error: 'column does not exist. HINT: Perhaps you meant "annual_pay".'}
- kind: column
  prompt: Find the customer whose email is ana@example.com.
  tool: find_customer
  description: Find a customer by the value of a field.
  parameters: {field: {type: string}, value: {type: string}}
  wrong: {field: email, value: ana@example.com}
  right: {field: email_address, value: ana@example.com}
  rule: {field: field, accepts: 'name|phone|email_address', error: 'unknown field; searchable fields are name, phone, email_address'}
- kind: column
  prompt: Count the tickets for each assignee.
  tool: count_tickets
  description: Count tickets, grouped by a column.
  parameters: {group_by: {type: string}}
  wrong: {group_by: assignee}
  right: {group_by: owner}
  rule: {field: group_by, accepts: 'queue|owner|state', error: 'cannot group by that; tickets have queue, owner and state'}

- kind: enum
  prompt: Mark ticket 41 as finished.
  tool: set_status
  description: Set a ticket's status.
  parameters: {ticket: {type: integer}, status: {type: string}}
  wrong: {ticket: 41, status: finished}
  right: {ticket: 41, status: closed}
  rule: {field: status, accepts: 'open|pending|closed', error: 'status must be one of: open, pending, closed'}
- kind: enum
  prompt: Ship order 7 by the fastest service.
  tool: ship
  description: Ship an order.
  parameters: {order: {type: integer}, service: {type: string}}
  wrong: {order: 7, service: fastest}
  right: {order: 7, service: OVERNIGHT}
  rule: {field: service, accepts: 'GROUND|TWO_DAY|OVERNIGHT', error: 'invalid service (valid: GROUND, TWO_DAY, OVERNIGHT)'}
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
  rule: {field: date, accepts: '\d{4}-\d\d-\d\d', error: 'date must be YYYY-MM-DD'}
- kind: date
  prompt: Schedule the delivery for 21 June 2027.
  tool: schedule_delivery
  description: Schedule the delivery.
  parameters: {day: {type: string}}
  wrong: {day: '2027-06-21'}
  right: {day: 21/06/2027}
  rule: {field: day, accepts: '\d\d/\d\d/\d{4}', error: 'could not parse day; expected DD/MM/YYYY'}
- kind: date
  prompt: Set an alarm for 6:30 pm.
  tool: set_alarm
  description: Set an alarm.
  parameters: {time: {type: string}}
  wrong: {time: '6:30 pm'}
  right: {time: '18:30'}
  rule: {field: time, accepts: '\d\d:\d\d', error: 'time must be HH:MM on the 24-hour clock'}
- kind: date
  prompt: Get the statement for November 2026.
  tool: get_statement
  description: Get a monthly statement.
  parameters: {month: {type: string}}
  wrong: {month: November 2026}
  right: {month: '2026-11'}
  rule: {field: month, accepts: '\d{4}-\d\d', error: 'invalid month. Example: 2024-01'}

- kind: unit
  prompt: Refund $12.50.
  tool: refund
  description: Refund an amount.
  parameters: {amount: {type: number}}
  wrong: {amount: 12.5}
  right: {amount: 1250}
  rule: {field: amount, accepts: '\d+', error: 'amount must be a whole number of cents'}
- kind: unit
  prompt: Set the timeout to 3 seconds.
  tool: set_timeout
  description: Set the request timeout.
  parameters: {timeout: {type: integer}}
  wrong: {timeout: 3}
  right: {timeout: 3000}
  rule: {field: timeout, accepts: '\d{3,}', error: 'timeout is in milliseconds and must be at least 100'}
- kind: unit
  prompt: Quote postage for a parcel of 1.5 kg.
  tool: quote_postage
  description: Quote postage for a parcel.
  parameters: {weight: {type: number}}
  wrong: {weight: 1.5}
  right: {weight: 1500}
  rule: {field: weight, accepts: '\d+', error: 'weight must be in whole grams'}
- kind: unit
  prompt: Set the discount to 15%.
  tool: set_discount
  description: Set the discount rate.
  parameters: {rate: {type: number}}
  wrong: {rate: 15}
  right: {rate: 0.15}
  rule: {field: rate, accepts: '0|1|0\.\d+', error: 'rate is a fraction between 0 and 1'}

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
  rule: {field: tag, accepts: '.+', error: "tag can't be blank"}

- kind: range
  prompt: List as many invoices as one page can hold.
  tool: list_invoices
  description: List invoices.
  parameters: {limit: {type: integer}}
  wrong: {limit: 1000}
  right: {limit: 100}
  rule: {field: limit, accepts: '[1-9]\d?|100', error: 'limit must be between 1 and 100'}
- kind: range
  prompt: Show the first page of results.
  tool: get_page
  description: Get a page of results.
  parameters: {page: {type: integer}}
  wrong: {page: 0}
  right: {page: 1}
  rule: {field: page, accepts: '[1-9]\d*', error: 'page must be greater than 0'}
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
  rule: {field: amount, accepts: '[1-9][\d.]*', error: 'amount must be positive'}

- kind: format
  prompt: Get the tax rate for Germany.
  tool: tax_rate
  description: Get a country's tax rate.
  parameters: {country: {type: string}}
  wrong: {country: Germany}
  right: {country: DE}
  rule: {field: country, accepts: '[A-Z]{2}', error: 'country must be an ISO 3166-1 alpha-2 code'}
- kind: format
  prompt: Get invoice 2041.
  tool: get_invoice
  description: Get an invoice.
  parameters: {id: {type: string}}
  wrong: {id: '2041'}
  right: {id: INV-2041}
  rule: {field: id, accepts: 'INV-\d+', error: 'malformed id: invoice ids start with "INV-"'}
- kind: format
  prompt: Call the US number (202) 555-0143.
  tool: dial
  description: Call a phone number.
  parameters: {number: {type: string}}
  wrong: {number: (202) 555-0143}
  right: {number: '+12025550143'}
  rule: {field: number, accepts: '\+\d{8,15}', error: 'number must be in E.164 form, such as +14155550100'}
- kind: format
  prompt: Create a channel called Sales Team.
  tool: create_channel
  description: Create a chat channel.
  parameters: {name: {type: string}}
  wrong: {name: Sales Team}
  right: {name: sales-team}
  rule: {field: name, accepts: '[a-z-]+', error: 'name must be lower case, with hyphens for spaces'}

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
