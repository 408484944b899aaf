version: v2
lint:
  use:
    - STANDARD
  except:
    # Calls about the same object share that object's message.
    - RPC_REQUEST_RESPONSE_UNIQUE
    - RPC_REQUEST_STANDARD_NAME
    - RPC_RESPONSE_STANDARD_NAME
