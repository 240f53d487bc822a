# Charges and refunds invoices. PAY_URL and PAY_BACKUP_URL are two addresses of
# your payment service, and PAY_TOKEN is its credential.
#
#   belay run -f examples/billing/belay.yaml --run-id invoice-17 "Charge 4900 cents for invoice 17."
name: billing
instructions: You settle invoices. Amounts are in cents.

models:
  - provider: openai-auto
    model: ${BELAY_MODEL:-gpt-6.2-sol}
    base_url: ${BELAY_BASE_URL:-https://api.openai.com/v1}

x-auth: &auth {Authorization: "Bearer ${PAY_TOKEN}"}   # masked wherever it turns up
x-payment: &payment
  type: object
  properties: {invoice: {type: string}, cents: {type: integer, minimum: 1}}
  required: [invoice, cents]
  additionalProperties: false

tools:
  charge:
    description: Charge an invoice.
    parameters: *payment
    effect: write
    retry: {attempts: 2}
    routes:                   # the second is used only on proof that the first did not run
      - http: {url: "${PAY_URL}/charges", headers: *auth}
      - http: {url: "${PAY_BACKUP_URL}/charges", headers: *auth}
    check:                    # if a reply is lost, ask here; with no answer, ask a person
      http: {method: GET, url: "${PAY_URL}/charges/{invoice}", headers: *auth}
    once_by: [invoice]        # one charge for each invoice, among all runs
    required: true            # if the charge failed, so does the run, whatever the model says

  refund:
    description: Refund part or all of an invoice.
    parameters: *payment
    effect: keyed             # the service drops repeats of an Idempotency-Key, so a retry is safe
    approve: true             # the run pauses until "belay approve" or "belay deny"
    routes:
      - http: {url: "${PAY_URL}/refunds", headers: *auth}
