//! HTML and XML trees, CSS and XPath. No I/O.
