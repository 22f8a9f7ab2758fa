"""Files and messages to the columns that a Monitor takes."""
