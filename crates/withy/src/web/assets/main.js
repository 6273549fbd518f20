// The pages are made by the server, and fetched by live.js, which sends the event `page` when the first
// is shown. These attributes say what the script adds to them:
//
//   form[method=post]  is sent to the API as JSON: its `data-body`, and its fields (forms.js)
//     data-done        the notice on success; `{a.b}` stands for a field of the response
//     data-proof       the field of the response without which nothing was done
//     data-then        the page to go to on success
//     data-open        the part to show in the dialog on success
//     data-reset       reset the form on success
//     data-draft       a refresh leaves the form, and what it expects, alone while its text is edited
//     data-bases       offer the refs of its repository as bases, or of its group's `data-member`
//   a field's data-list, data-json   its value is an item of a list; is JSON
//   data-optional      its fields count only while it is shown
//   data-load          a part that is fetched near the viewport; data-reload fetches all again
//   data-dialog        shows that part in the dialog; data-close closes it
//   data-unfold        replaces its file by that part
//   data-batch         the part that holds the files of these links
//   data-filter-links  filters those links
//   data-drawn         the diff of that tree, with its data-fingerprint; a dialog's data-diff-of field
//                      takes that, and then shows its data-outdated (drawn.js)
//   data-keep          belongs to the script, so a refresh leaves it alone
//   data-vacancy       when it is removed, this text keeps its space (steady.js)
//   data-follow        stays scrolled to its end while that tree prints

import "./comments.js";
import "./drawn.js";
import "./forms.js";
import "./keys.js";
import "./launch.js";
import "./live.js";
import "./parts.js";
import "./settings.js";
