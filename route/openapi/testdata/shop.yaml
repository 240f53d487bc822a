openapi: 3.0.3
info: {title: Shop, version: 1.0.0}
servers:
  - url: https://{region}.shop.example/v1
    variables:
      region: {default: eu, enum: [eu, us]}
security: [{key: []}]
paths:
  /orders:
    get:
      operationId: listOrders
      tags: [orders]
      parameters:
        - {name: reference, in: query, schema: {type: string}}
        - {name: ids, in: query, explode: false, schema: {type: array, items: {type: string}}}
        - name: created
          in: query
          style: deepObject
          explode: true
          schema: {type: object, properties: {after: {type: integer}}}
      responses:
        200:
          description: The orders that match.
          content:
            application/json:
              schema:
                type: object
                properties:
                  data: {type: array, items: {$ref: "#/components/schemas/Order"}}
    post:
      operationId: createOrder
      summary: Place an order.
      tags: [orders]
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Order"}
      responses:
        201: &order
          description: The order.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Order"}
  /orders/{id}:
    parameters:
      - {name: id, in: path, required: true, schema: {type: string}}
    get:
      operationId: getOrder
      tags: [orders]
      responses: {200: *order}
    delete:
      operationId: deleteOrder
      tags: [orders]
      responses:
        204: {description: It is gone.}
  /shelves/{name}:
    put:
      parameters:
        - {name: name, in: path, required: true, schema: {type: string}}
        - {name: If-Match, in: header, schema: {type: string}}
      requestBody:
        content:
          application/json:
            schema: {type: object, properties: {name: {type: string}}}
      responses:
        204: {description: It is renamed.}
  /charges:
    post:
      operationId: payments/charge
      parameters:
        - $ref: "#/components/parameters/Key"
      requestBody:
        content:
          application/x-www-form-urlencoded:
            schema:
              type: object
              required: [amount]
              properties:
                amount: {type: integer, minimum: 0, exclusiveMinimum: true}
                metadata: {type: object, additionalProperties: {type: string}}
            encoding:
              metadata: {style: deepObject, explode: true}
      responses:
        200: {description: It is paid.}
components:
  securitySchemes:
    key: {type: apiKey, in: header, name: X-Shop}
  parameters:
    Key: {name: Idempotency-Key, in: header, required: true, schema: {type: string}}
  schemas:
    Order:
      type: object
      required: [id, reference]
      properties:
        id: {type: string, readOnly: true}
        object: {type: string, enum: [order], readOnly: true}
        reference: {type: string}
        note: {type: string, nullable: true}
        items: {type: array, items: {$ref: "#/components/schemas/Item"}}
    Item:
      type: object
      required: [sku]
      properties:
        sku: {type: string}
        parts: {type: array, items: {$ref: "#/components/schemas/Item"}}
