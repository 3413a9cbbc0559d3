#include "core/base/basics.h"
#include "fl/output/report/html.h"

/* The colours of the lines are Okabe and Ito's, which colour-blind readers can tell apart. */
static const char *const rules[] = {
    "*{box-sizing:border-box;print-color-adjust:exact;-webkit-print-color-adjust:exact}",
    "body{margin:0 auto;max-width:1080px;padding:28px 32px;color:#1c2530;background:#fff;",
    "font:15px/1.5 system-ui,'Segoe UI',Roboto,Helvetica,Arial,sans-serif}",
    "h1{font-size:28px;line-height:1.25;margin:10px 0 6px}",
    "h2{font-size:19px;margin:32px 0 8px;padding-top:14px;border-top:1px solid #dde3ea}",
    "h3{font-size:15px;margin:20px 0 4px}h2,h3,h2+p,h3+p{break-after:avoid}",
    "p,ul{margin:6px 0}a{color:#0072b2}h1,h3,p,li,figcaption{overflow-wrap:anywhere}",
    ".muted,footer{color:#5a6675}footer{margin-top:32px;font-size:13px}",

    ".badge{display:inline-block;margin:10px 8px 0 0;padding:2px 12px;border-radius:14px;",
    "font-weight:600;text-decoration:none}",
    ".good{background:#dff3e8;color:#0b5f3c}.bad{background:#fde7d7;color:#8f3c00}",
    "li.bad{list-style:none;margin:6px 0;padding:6px 12px;border-radius:6px}.warnings{padding:0}",
    ".advice{margin-top:12px;padding:10px 14px;border-left:4px solid #d55e00;background:#fdf4ec}",
    ".advice ul{margin:2px 0;padding-left:20px}time{white-space:nowrap}",
    ".tiles{display:flex;flex-wrap:wrap;gap:12px;margin-top:16px}",
    ".tiles div{flex:1 1 120px;padding:10px 14px;border-radius:8px;background:#f2f5f9;",
    "font-size:13px;color:#5a6675}",
    ".tiles b{display:block;font-size:23px;line-height:1.3;color:#1c2530}",

    ".charts{display:grid;gap:18px;grid-template-columns:repeat(auto-fill,minmax(228px,1fr))}",
    "figure{margin:0;break-inside:avoid}figure>svg{display:block;width:100%}",
    "figcaption{font-size:13px;color:#5a6675}figure>b{display:block;margin-top:6px}",
    "svg text{font-size:11px;fill:#5a6675}.grid{stroke:#e6ebf0}.rule{stroke:#9aa5b1}",
    ".line{fill:none;stroke:currentColor;stroke-width:2;stroke-linejoin:round}",
    ".dot{fill:currentColor}.dashed .line{stroke-dasharray:5 3}",
    ".key{display:inline-block;margin-right:12px;color:#1c2530}",
    ".key i{display:inline-block;width:16px;margin-right:5px;vertical-align:middle;",
    "border-top:2px solid}.key i.dashed{border-top-style:dashed}",
    ".c0{color:#0072b2}.c1{color:#d55e00}.c2{color:#009e73}.c3{color:#cc79a7}",
    ".c4{color:#e69f00}.c5{color:#56b4e9}.c6{color:#000}.c7{color:#888}",

    ".table{overflow-x:auto;margin:8px 0}",
    "table{width:100%;border-collapse:collapse;font-size:14px;font-variant-numeric:tabular-nums}",
    "th,td{padding:4px 10px;border-bottom:1px solid #e6ebf0;text-align:right}",
    "td{white-space:nowrap}tr{break-inside:avoid}",
    "thead th{color:#5a6675;font-size:13px;font-weight:600;vertical-align:bottom}",
    "tbody th{font-weight:400;max-width:260px;overflow-wrap:break-word}",
    "tr>:first-child,.prose td,.prose th{text-align:left}.prose td:last-child{white-space:normal}",
    ".prose tbody th{font-weight:600;white-space:nowrap}.prose tbody tr>*{vertical-align:top}",
    ".marked,.marked th{background:#e8f2f9;font-weight:600}",
    ".title::first-letter{text-transform:uppercase}.narrow{width:auto;min-width:50%}",
    ".narrow td.plot{width:60%}thead th{overflow-wrap:break-word;max-width:160px}",
    "td.plot,th.plot{width:22%;min-width:110px;text-align:center}",
    ".plot svg{display:block;width:100%;height:16px;overflow:visible}",
    ".facts td{overflow-wrap:anywhere}.facts th{width:1%}code{font-size:13px}",
    ".cards{columns:230px;column-gap:28px}.cards table{margin-bottom:16px;break-inside:avoid}",
    ".cards th{overflow-wrap:anywhere}.cards thead th:first-child{color:#1c2530}",
    ".cards thead th+th{width:1%;white-space:nowrap}",

    "@media screen and (max-width:600px){body{padding:16px 14px}h1{font-size:22px}",
    "table{font-size:13px}th,td{padding:4px 6px}td.plot,th.plot{min-width:60px}",
    "tbody th{min-width:108px}.narrow{width:100%}}",

    "@page{margin:14mm}",
    "@media print{body{padding:0;font-size:12px}h1{font-size:22px}table,thead th{font-size:11px}",
    "th,td{padding:2px 6px}.table{overflow:visible;break-inside:avoid}.tiles b{font-size:17px}",
    ".charts{gap:8px;grid-template-columns:repeat(4,1fr)}svg text{font-size:13px}",
    "figcaption,.tiles div,footer,code{font-size:10px}tbody th{max-width:170px}",
    ".cards{columns:190px}}",
};

void vfl_html_style(FILE *page)
{
    fputs("<style>\n", page);
    for (size_t i = 0; i < VFL_COUNT(rules); i++)
        fprintf(page, "%s\n", rules[i]);
    fputs("</style>\n", page);
}
