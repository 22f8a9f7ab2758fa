"""The live service: a Monitor kept on disk, with HTTP, a pipe and Kafka around it.

How a post becomes durable:

    app          reads the body, once `access` has let the request in
    ingest       turns its JSON into a Delivery, as it does the messages of `pipe` and `kafka`
    service      queues the Delivery for the one thread that writes
    durable      answers a retry from its receipt; or else converts the values, has `timestamps`
                 check and fill in the times, and gives the rows to the Monitor, which may refuse
    store        commits the rows and the receipt to the journal. Only then is the answer 200

Now and then the Monitor is saved as a `checkpoint`, together with the rows that wait for labels,
and the journal is emptied. A start loads the checkpoint and replays the journal (`restore`).
`folder` says what the folder holds, and `facts` what the journal keeps beside its rows. `settings`
says how the service is set up, and `start` how that follows from the options and from the last
start. `server` runs the threads. Figures go out through `app` and `prometheus`, and events through
`log`.
"""
